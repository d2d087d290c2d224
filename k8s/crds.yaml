apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ResourceFlavor
    singular: resourceflavor
    plural: resourceflavors
    shortNames:
    - mrf
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Node Labels
      type: string
      jsonPath: .spec.nodeLabels
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A kind of node that quota is given for.
        type: object
        properties:
          spec:
            type: object
            properties:
              nodeLabels:
                type: object
                maxProperties: 8
                additionalProperties:
                  type: string
              nodeTaints:
                type: array
                maxItems: 8
                items:
                  type: object
                  required:
                  - key
                  - effect
                  properties:
                    key:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      type: string
              tolerations:
                type: array
                maxItems: 8
                items:
                  type: object
                  properties:
                    key:
                      type: string
                    operator:
                      type: string
                      enum:
                      - ''
                      - Equal
                      - Exists
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - ''
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    tolerationSeconds:
                      type: integer
                      format: int64
              topologyName:
                type: string
              autoscaled:
                type: boolean
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ClusterQueue
    singular: clusterqueue
    plural: clusterqueues
    shortNames:
    - mcq
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Cohort
      type: string
      jsonPath: .spec.cohortName
    - name: Strategy
      type: string
      jsonPath: .spec.queueingStrategy
    - name: Stop Policy
      type: string
      jsonPath: .spec.stopPolicy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A pool of quota, by flavor and resource.
        type: object
        properties:
          spec:
            type: object
            properties:
              resourceGroups:
                type: array
                maxItems: 16
                items:
                  type: object
                  required:
                  - coveredResources
                  - flavors
                  properties:
                    coveredResources:
                      type: array
                      minItems: 1
                      maxItems: 64
                      items:
                        type: string
                        minLength: 1
                        maxLength: 253
                    flavors:
                      type: array
                      minItems: 1
                      maxItems: 64
                      items:
                        type: object
                        required:
                        - name
                        - resources
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                          resources:
                            type: array
                            minItems: 1
                            maxItems: 64
                            items:
                              type: object
                              required:
                              - name
                              - nominalQuota
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                nominalQuota:
                                  description: A quantity that is not negative, such
                                    as 2, 0.5, 500m or 1.5Gi.
                                  x-kubernetes-preserve-unknown-fields: true
                                  pattern: ^([+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$
                                  minimum: 0
                                  maxItems: 0
                                  maxProperties: 0
                                  not:
                                    enum:
                                    - true
                                    - false
                                    - []
                                    - {}
                                borrowingLimit:
                                  description: A quantity that is not negative, such
                                    as 2, 0.5, 500m or 1.5Gi.
                                  x-kubernetes-preserve-unknown-fields: true
                                  pattern: ^([+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$
                                  minimum: 0
                                  maxItems: 0
                                  maxProperties: 0
                                  not:
                                    enum:
                                    - true
                                    - false
                                    - []
                                    - {}
                                lendingLimit:
                                  description: A quantity that is not negative, such
                                    as 2, 0.5, 500m or 1.5Gi.
                                  x-kubernetes-preserve-unknown-fields: true
                                  pattern: ^([+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$
                                  minimum: 0
                                  maxItems: 0
                                  maxProperties: 0
                                  not:
                                    enum:
                                    - true
                                    - false
                                    - []
                                    - {}
                          priority:
                            type: integer
                            format: int64
              namespaceSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - Gt
                          - In
                          - Lt
                          - NotIn
                        values:
                          type: array
                          items:
                            type: string
              cohortName:
                type: string
              queueingStrategy:
                type: string
                enum:
                - BestEffortFIFO
                - StrictFIFO
                default: BestEffortFIFO
              flavorAssignmentStrategy:
                type: string
                enum:
                - InOrder
                - LowestCost
                - MinimizeBorrowing
              flavorFungibility:
                type: object
                properties:
                  whenCanBorrow:
                    type: string
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    default: MayStopSearch
                  whenCanPreempt:
                    type: string
                    enum:
                    - MayStopSearch
                    - TryNextFlavor
                    default: TryNextFlavor
                  preference:
                    type: string
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
              preemption:
                type: object
                properties:
                  withinClusterQueue:
                    type: string
                    enum:
                    - LowerOrNewerEqualPriority
                    - LowerPriority
                    - Never
                    default: Never
                  reclaimWithinCohort:
                    type: string
                    enum:
                    - Any
                    - LowerPriority
                    - Never
                    default: Never
                  borrowWithinCohort:
                    type: object
                    properties:
                      policy:
                        type: string
                        enum:
                        - LowerPriority
                        - Never
                        default: Never
                      maxPriorityThreshold:
                        type: integer
                        format: int64
              fairSharing:
                type: object
                properties:
                  weight:
                    description: A quantity that is not negative, such as 2, 0.5,
                      500m or 1.5Gi.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$
                    minimum: 0
                    maxItems: 0
                    maxProperties: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    default: 1
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
              admissionChecksStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              admissionScope:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              policies:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: LocalQueue
    singular: localqueue
    plural: localqueues
    shortNames:
    - mlq
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: ClusterQueue
      type: string
      jsonPath: .spec.clusterQueue
    - name: Stop Policy
      type: string
      jsonPath: .spec.stopPolicy
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A namespace's way in to a ClusterQueue.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - clusterQueue
            properties:
              clusterQueue:
                type: string
                minLength: 1
                maxLength: 253
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
              fairSharing:
                type: object
                properties:
                  weight:
                    description: A quantity that is not negative, such as 2, 0.5,
                      500m or 1.5Gi.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?$
                    minimum: 0
                    maxItems: 0
                    maxProperties: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                    default: 1
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object

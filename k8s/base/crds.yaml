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
    - name: Autoscaled
      type: boolean
      jsonPath: .spec.autoscaled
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
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - key
                - effect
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
                      - Gt
                      - Lt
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
                  x-kubernetes-validations:
                  - rule: '!has(self.operator) || self.operator != ''Exists'' || !has(self.value)
                      || self.value == '''''
                    message: Exists takes no value
                  - rule: has(self.key) && self.key != '' || has(self.operator) &&
                      self.operator == 'Exists'
                    message: operator must be Exists where there is no key
                  - rule: '!has(self.tolerationSeconds) || has(self.effect) && self.effect
                      == ''NoExecute'''
                    message: tolerationSeconds needs the effect NoExecute
              topologyName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
              autoscaled:
                type: boolean
              provisioningTimeout:
                type: string
                maxLength: 64
                pattern: "^(?:([0-9]{1,20}(?:\\.[0-9]{0,20})?|\\.[0-9]{1,20})(ns|us|\xB5\
                  s|\u03BCs|ms|s|m|h|d))+$"
              provisioning:
                description: Makes the flavor autoscaled, and asks for all of a workload's
                  nodes at once by ProvisioningRequest.
                type: object
                required:
                - provisioningClassName
                properties:
                  provisioningClassName:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  parameters:
                    type: object
                    maxProperties: 100
                    additionalProperties:
                      type: string
                      maxLength: 255
                  managedResources:
                    type: array
                    maxItems: 100
                    items:
                      type: string
                  retryStrategy:
                    type: object
                    properties:
                      backoffLimitCount:
                        type: integer
                        format: int64
                        minimum: 0
                        maximum: 2147483647
                        default: 3
                      backoffBaseSeconds:
                        type: integer
                        format: int64
                        minimum: 0
                        maximum: 2147483647
                        default: 60
                      backoffMaxSeconds:
                        type: integer
                        format: int64
                        minimum: 0
                        maximum: 2147483647
                        default: 1800
                  podSetUpdates:
                    type: object
                    properties:
                      nodeSelector:
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required:
                          - key
                          - valueFromProvisioningClassDetail
                          properties:
                            key:
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                            valueFromProvisioningClassDetail:
                              type: string
                              minLength: 1
                              maxLength: 253
                  podSetMergePolicy:
                    type: string
                    enum:
                    - IdenticalPodTemplates
                    - IdenticalWorkloadSchedulingRequirements
              costPerHour:
                type: object
                additionalProperties:
                  description: A quantity that is not negative, such as 2, 0.5, 500m
                    or 1.5Gi.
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
            x-kubernetes-validations:
            - rule: '!has(self.provisioningTimeout) || self.provisioningTimeout.matches(''[1-9]'')'
              message: provisioningTimeout must be longer than 0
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
  name: topologies.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: Topology
    singular: topology
    plural: topologies
    shortNames:
    - mtopo
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Levels
      type: string
      jsonPath: .spec.levels
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: The node labels that say where a node is on the network.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - levels
            properties:
              levels:
                type: array
                minItems: 1
                maxItems: 16
                items:
                  type: object
                  required:
                  - nodeLabel
                  properties:
                    nodeLabel:
                      type: string
                      minLength: 1
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - nodeLabel
            x-kubernetes-validations:
            - rule: self.levels == oldSelf.levels
              message: levels are immutable
            - rule: self.levels.all(l, l.nodeLabel != 'kubernetes.io/hostname' ||
                l == self.levels[size(self.levels) - 1])
              message: kubernetes.io/hostname may only be the last level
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
    - name: Active
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].status
    - name: Pending
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted
      type: integer
      jsonPath: .status.admittedWorkloads
    - name: Stop Policy
      type: string
      jsonPath: .spec.stopPolicy
      priority: 1
    - name: Share
      type: integer
      jsonPath: .status.fairSharing.weightedShare
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    subresources:
      status: {}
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
                      x-kubernetes-list-type: set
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
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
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
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                          priority:
                            type: integer
                            format: int64
                            minimum: -2147483648
                            maximum: 2147483647
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  x-kubernetes-validations:
                  - rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources)
                      && f.resources.all(r, r.name in self.coveredResources))
                    message: each flavor must list exactly the coveredResources
                  - rule: size(self.flavors) * size(self.coveredResources) <= 512
                    message: flavors times coveredResources may not pass 512
                  - rule: self.flavors.all(f, has(f.priority) == has(self.flavors[0].priority))
                    message: give a priority to all the group's flavors or none
                  - rule: self.flavors.map(f, has(f.priority), -f.priority).isSorted()
                    message: flavor priorities may not rise along the list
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
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
              queueingStrategy:
                type: string
                enum:
                - Backfill
                - BestEffortFIFO
                - StrictFIFO
                default: BestEffortFIFO
              defaultExecTime:
                type: string
                maxLength: 64
                pattern: "^(?:([0-9]{1,20}(?:\\.[0-9]{0,20})?|\\.[0-9]{1,20})(ns|us|\xB5\
                  s|\u03BCs|ms|s|m|h|d))+$"
              maxExecTime:
                type: string
                maxLength: 64
                pattern: "^(?:([0-9]{1,20}(?:\\.[0-9]{0,20})?|\\.[0-9]{1,20})(ns|us|\xB5\
                  s|\u03BCs|ms|s|m|h|d))+$"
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
                x-kubernetes-validations:
                - rule: '!has(self.preference) || self.whenCanBorrow == ''TryNextFlavor''
                    && self.whenCanPreempt == ''TryNextFlavor'''
                  message: preference needs both whenCanBorrow and whenCanPreempt
                    to be TryNextFlavor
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
                        minimum: -2147483648
                        maximum: 2147483647
                x-kubernetes-validations:
                - rule: '!has(self.borrowWithinCohort) || self.borrowWithinCohort.policy
                    == ''Never'' || self.reclaimWithinCohort != ''Never'''
                  message: borrowWithinCohort needs a reclaimWithinCohort other than
                    Never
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
              policies:
                type: object
                properties:
                  queueOrder:
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      args:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  admissionFilters:
                    type: array
                    maxItems: 16
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          type: string
                          minLength: 1
                          maxLength: 253
                        args:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  flavorOrder:
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      args:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  victimOrder:
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      args:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                  requeue:
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      args:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
              admissionScope:
                type: object
                properties:
                  admissionMode:
                    type: string
                    enum:
                    - NoAdmissionFairSharing
                    - UsageBasedAdmissionFairSharing
                    default: NoAdmissionFairSharing
              budgets:
                type: array
                maxItems: 16
                items:
                  description: 'The most that a queue''s work may use in each period:
                    hours of one resource, or money.'
                  type: object
                  required:
                  - period
                  properties:
                    period:
                      type: string
                      enum:
                      - Day
                      - Month
                      - Week
                    resource:
                      type: string
                      maxLength: 253
                    hours:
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
                    flavor:
                      type: string
                      maxLength: 253
                    cost:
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
                  x-kubernetes-validations:
                  - rule: has(dyn(self).hours) != has(dyn(self).cost) && (has(self.resource)
                      && self.resource != '') == has(dyn(self).hours)
                    message: a budget has either resource and hours, or cost
                  - rule: '!has(dyn(self).cost) || !has(self.flavor) || self.flavor
                      == '''''
                    message: a budget of cost has no flavor
              admissionChecksStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: has(self.cohortName) && self.cohortName != '' || !has(self.resourceGroups)
                || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r,
                !has(dyn(r).borrowingLimit) && !has(dyn(r).lendingLimit))))
              message: borrowingLimit and lendingLimit need a cohortName
            - rule: '!has(self.resourceGroups) || self.resourceGroups.all(g, g.coveredResources.all(r,
                self.resourceGroups.exists_one(other, r in other.coveredResources)))'
              message: a resource may be in one group only
            - rule: '!has(self.budgets) || self.budgets.all(b, !has(b.resource) ||
                b.resource == '''' || has(self.resourceGroups) && self.resourceGroups.exists(g,
                b.resource in g.coveredResources && (!has(b.flavor) || b.flavor ==
                '''' || g.flavors.exists(f, f.name == b.flavor))))'
              message: a budget's resource and flavor must be among the resourceGroups
            default: {}
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
              pendingWorkloads:
                type: integer
                format: int64
              reservingWorkloads:
                type: integer
                format: int64
              admittedWorkloads:
                type: integer
                format: int64
              flavorsReservation:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                          total:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
                          borrowed:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
              flavorsUsage:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                          total:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
                          borrowed:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
              budgets:
                type: array
                items:
                  description: One budget in its present period. The amounts are in
                    its own hours, or money.
                  type: object
                  required:
                  - period
                  - spent
                  - committed
                  - renewsAt
                  properties:
                    period:
                      type: string
                      enum:
                      - Day
                      - Month
                      - Week
                    resource:
                      type: string
                    flavor:
                      type: string
                    hours:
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
                    cost:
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
                    spent:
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
                    committed:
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
                    renewsAt:
                      type: string
                      format: date-time
                    message:
                      type: string
              accounts:
                type: string
              fairSharing:
                description: Thousandths of the cohort's quota that are borrowed,
                  for the resource where that is most, over the weight.
                type: object
                properties:
                  weightedShare:
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    type: object
                    properties:
                      consumedResources:
                        type: object
                        additionalProperties:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                      lastUpdate:
                        type: string
                        format: date-time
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
    - name: Active
      type: string
      jsonPath: .status.conditions[?(@.type=="Active")].status
    - name: Pending
      type: integer
      jsonPath: .status.pendingWorkloads
    - name: Admitted
      type: integer
      jsonPath: .status.admittedWorkloads
    - name: Stop Policy
      type: string
      jsonPath: .spec.stopPolicy
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    subresources:
      status: {}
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
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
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
              budgets:
                type: array
                maxItems: 16
                items:
                  description: 'The most that a queue''s work may use in each period:
                    hours of one resource, or money.'
                  type: object
                  required:
                  - period
                  properties:
                    period:
                      type: string
                      enum:
                      - Day
                      - Month
                      - Week
                    resource:
                      type: string
                      maxLength: 253
                    hours:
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
                    flavor:
                      type: string
                      maxLength: 253
                    cost:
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
                  x-kubernetes-validations:
                  - rule: has(dyn(self).hours) != has(dyn(self).cost) && (has(self.resource)
                      && self.resource != '') == has(dyn(self).hours)
                    message: a budget has either resource and hours, or cost
                  - rule: '!has(dyn(self).cost) || !has(self.flavor) || self.flavor
                      == '''''
                    message: a budget of cost has no flavor
            x-kubernetes-validations:
            - rule: self.clusterQueue == oldSelf.clusterQueue
              message: clusterQueue is immutable
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
              pendingWorkloads:
                type: integer
                format: int64
              reservingWorkloads:
                type: integer
                format: int64
              admittedWorkloads:
                type: integer
                format: int64
              flavorsReservation:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                          total:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
                          borrowed:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
              flavorsUsage:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            type: string
                          total:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
                          borrowed:
                            description: A quantity that is not negative, such as
                              2, 0.5, 500m or 1.5Gi.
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
              budgets:
                type: array
                items:
                  description: One budget in its present period. The amounts are in
                    its own hours, or money.
                  type: object
                  required:
                  - period
                  - spent
                  - committed
                  - renewsAt
                  properties:
                    period:
                      type: string
                      enum:
                      - Day
                      - Month
                      - Week
                    resource:
                      type: string
                    flavor:
                      type: string
                    hours:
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
                    cost:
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
                    spent:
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
                    committed:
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
                    renewsAt:
                      type: string
                      format: date-time
                    message:
                      type: string
              accounts:
                type: string
              fairSharing:
                description: Thousandths of the cohort's quota that are borrowed,
                  for the resource where that is most, over the weight.
                type: object
                properties:
                  weightedShare:
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    type: object
                    properties:
                      consumedResources:
                        type: object
                        additionalProperties:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                      lastUpdate:
                        type: string
                        format: date-time
              pending:
                type: array
                items:
                  description: A workload that waits. It has both times, or else the
                    reason why it has none.
                  type: object
                  required:
                  - kind
                  - name
                  properties:
                    kind:
                      type: string
                    name:
                      type: string
                    position:
                      type: integer
                      format: int64
                    estimatedStart:
                      type: string
                      format: date-time
                    latestStart:
                      type: string
                      format: date-time
                    whyNoEstimate:
                      type: string
              estimatedAt:
                type: string
                format: date-time
              clusterQueue:
                description: A ClusterQueue's quota and use, with the work of every
                  namespace counted.
                type: object
                required:
                - name
                properties:
                  name:
                    type: string
                  cohortName:
                    type: string
                  queueingStrategy:
                    type: string
                  pendingWorkloads:
                    type: integer
                    format: int64
                  reservingWorkloads:
                    type: integer
                    format: int64
                  admittedWorkloads:
                    type: integer
                    format: int64
                  flavorsUsage:
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          type: string
                        resources:
                          type: array
                          items:
                            type: object
                            required:
                            - name
                            properties:
                              name:
                                type: string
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
                              total:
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
                              borrowed:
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
                              reserved:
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
                  budgets:
                    type: array
                    items:
                      description: One budget in its present period. The amounts are
                        in its own hours, or money.
                      type: object
                      required:
                      - period
                      - spent
                      - committed
                      - renewsAt
                      properties:
                        period:
                          type: string
                          enum:
                          - Day
                          - Month
                          - Week
                        resource:
                          type: string
                        flavor:
                          type: string
                        hours:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                        cost:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                        spent:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                        committed:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                        renewsAt:
                          type: string
                          format: date-time
                        message:
                          type: string
                  fairSharing:
                    description: Thousandths of the cohort's quota that are borrowed,
                      for the resource where that is most, over the weight.
                    type: object
                    properties:
                      weightedShare:
                        type: integer
                        format: int64
                      admissionFairSharingStatus:
                        type: object
                        properties:
                          consumedResources:
                            type: object
                            additionalProperties:
                              description: A quantity that is not negative, such as
                                2, 0.5, 500m or 1.5Gi.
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
                          lastUpdate:
                            type: string
                            format: date-time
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
  name: cohorts.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: Cohort
    singular: cohort
    plural: cohorts
    shortNames:
    - mco
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parentName
    - name: Share
      type: integer
      jsonPath: .status.fairSharing.weightedShare
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: ClusterQueues and other Cohorts that lend each other their unused
          quota.
        type: object
        properties:
          spec:
            type: object
            properties:
              parentName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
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
                      x-kubernetes-list-type: set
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
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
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
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                          priority:
                            type: integer
                            format: int64
                            minimum: -2147483648
                            maximum: 2147483647
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  x-kubernetes-validations:
                  - rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources)
                      && f.resources.all(r, r.name in self.coveredResources))
                    message: each flavor must list exactly the coveredResources
                  - rule: size(self.flavors) * size(self.coveredResources) <= 512
                    message: flavors times coveredResources may not pass 512
                  - rule: self.flavors.all(f, has(f.priority) == has(self.flavors[0].priority))
                    message: give a priority to all the group's flavors or none
                  - rule: self.flavors.map(f, has(f.priority), -f.priority).isSorted()
                    message: flavor priorities may not rise along the list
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
              policies:
                type: object
                properties:
                  tenantOrder:
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      args:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: has(self.parentName) && self.parentName != '' || !has(self.resourceGroups)
                || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r,
                !has(dyn(r).borrowingLimit) && !has(dyn(r).lendingLimit))))
              message: borrowingLimit and lendingLimit need a parentName
            - rule: '!has(self.resourceGroups) || self.resourceGroups.all(g, g.coveredResources.all(r,
                self.resourceGroups.exists_one(other, r in other.coveredResources)))'
              message: a resource may be in one group only
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            type: object
            properties:
              fairSharing:
                description: Thousandths of the cohort's quota that are borrowed,
                  for the resource where that is most, over the weight.
                type: object
                properties:
                  weightedShare:
                    type: integer
                    format: int64
                  admissionFairSharingStatus:
                    type: object
                    properties:
                      consumedResources:
                        type: object
                        additionalProperties:
                          description: A quantity that is not negative, such as 2,
                            0.5, 500m or 1.5Gi.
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
                      lastUpdate:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    singular: workloadpriorityclass
    plural: workloadpriorityclasses
    shortNames:
    - mwpc
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Value
      type: integer
      jsonPath: .value
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A priority in the queue, which leaves the priority of the pods
          alone.
        type: object
        required:
        - value
        properties:
          value:
            type: integer
            format: int64
            minimum: -2147483648
            maximum: 2147483647
          description:
            type: string
            maxLength: 2048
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
  name: placementprofiles.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: PlacementProfile
    singular: placementprofile
    plural: placementprofiles
    shortNames:
    - mpp
    categories:
    - moorage
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Pods
      type: string
      jsonPath: .spec.podSelector
    - name: Namespaces
      type: string
      jsonPath: .spec.namespaceSelector
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Where and how the pods that use it are placed.
        type: object
        properties:
          spec:
            type: object
            properties:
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
              podSelector:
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
              podSpec:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              merge:
                description: Departures from how Kubernetes merges podSpec.
                type: object
                properties:
                  tolerations:
                    type: string
                    enum:
                    - Append
                    - Replace
                    default: Replace
                  affinity:
                    type: string
                    enum:
                    - Merge
                    - Replace
                    default: Merge
              resources:
                type: object
                properties:
                  requests:
                    type: object
                    additionalProperties:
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
                  limits:
                    type: object
                    additionalProperties:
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
              percentageOfNodesToScore:
                type: integer
                format: int64
                minimum: 0
                maximum: 100
              plugins:
                type: object
                properties:
                  multiPoint:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  preEnqueue:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  queueSort:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  preFilter:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  filter:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  postFilter:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  preScore:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  score:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  reserve:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  permit:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  preBind:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  bind:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                  postBind:
                    type: object
                    properties:
                      enabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
                      disabled:
                        type: array
                        items:
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              type: string
                            weight:
                              type: integer
                              format: int64
                              minimum: -2147483648
                              maximum: 2147483647
              pluginConfig:
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      type: string
                    args:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              replicas:
                description: Fills the targets in order. Pods are counted together
                  if they agree on the groupBy labels, or else by owner.
                type: object
                required:
                - targets
                properties:
                  targets:
                    type: array
                    minItems: 1
                    maxItems: 256
                    items:
                      description: So many replicas on one node, or among the nodes
                        that have some labels.
                      type: object
                      required:
                      - count
                      properties:
                        count:
                          type: integer
                          format: int64
                          minimum: 0
                          maximum: 2147483647
                        nodeName:
                          type: string
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                        nodeSelector:
                          type: object
                          additionalProperties:
                            type: string
                      x-kubernetes-validations:
                      - rule: (has(self.nodeName) && self.nodeName != '') != (has(self.nodeSelector)
                          && size(self.nodeSelector) > 0)
                        message: give either nodeName or nodeSelector
                  groupBy:
                    type: array
                    items:
                      type: string
                  overflow:
                    type: string
                    enum:
                    - Anywhere
                    - Pending
                    default: Anywhere
            default: {}
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object

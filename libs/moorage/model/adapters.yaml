# The built-in kinds of workload. The Configuration's workloadKinds is written in the same form, which docs/kinds.md describes.

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  suspend: spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  podSets:
    - each: spec.replicatedJobs
      nameFrom: name
      template: template.spec.template
      podLabels: {jobset.sigs.k8s.io/replicatedjob-name: "{name}"}
      count:
        - path: replicas
          done: $.status.replicatedJobsStatus[name={name}].succeeded
          indexLabel: jobset.sigs.k8s.io/job-index
        - &pods-of-a-job
          path: template.spec.parallelism
          atMost: template.spec.completions
          indexLabel: batch.kubernetes.io/job-completion-index
      late:
        - {path: dependsOn}
        - {path: $.spec.startupPolicy.startupPolicyOrder, in: [InOrder]}
        # Each Job's other pods are made only once its first is bound.
        - {path: &exclusive-jobset "$.metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]"}
        - {path: &exclusive-job "template.metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]"}
      replacesLate: &as-a-job-does
        - {path: template.spec.podFailurePolicy}
        - {path: template.spec.podReplacementPolicy, in: [Failed]}
  exclusive: &by-job
    topologyKey: [*exclusive-job, *exclusive-jobset]
    label: jobset.sigs.k8s.io/job-key
    hashOf: "{namespace}/{object}-{name}-{index}"
    allNamespaces: true
    unless: {path: "$.metadata.annotations[alpha.jobset.sigs.k8s.io/node-selector]"}
  simulated: &as-a-jobset-does
    endsWithFrom: $.spec.successPolicy.targetReplicatedJobs
    endsWithAny: {path: $.spec.successPolicy.operator, in: [Any]}
    dependsOn: dependsOn
    completions: template.spec.completions
  succeeded: [{condition: Completed}]
  failed: [{condition: Failed}]
  refuse:
    - when: {path: spec.managedBy, and: {path: spec.managedBy, in: [jobset.sigs.k8s.io/jobset-controller], not: true}}
      feature: &managed-by work that another controller runs (managedBy)

- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  suspend: spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  # This puts the JobSet that the operator will make under `jobSet`.
  merge: TrainingRuntime
  podSets:
    - each: jobSet.spec.replicatedJobs
      nameFrom: name
      template: template.spec.template
      podLabels: {jobset.sigs.k8s.io/replicatedjob-name: "{name}"}
      count:
        - {path: replicas, done: "$.status.jobsStatus[name={name}].succeeded", indexLabel: jobset.sigs.k8s.io/job-index}
        - *pods-of-a-job
      late:
        - {path: dependsOn}
        - {path: $.jobSet.spec.startupPolicy.startupPolicyOrder, in: [InOrder]}
        - {path: &exclusive-runtime "$.jobSet.metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]"}
        - {path: *exclusive-job}
      replacesLate: *as-a-job-does
  exclusive: {<<: *by-job, topologyKey: [*exclusive-job, *exclusive-runtime]}
  simulated:
    <<: *as-a-jobset-does
    endsWithFrom: $.jobSet.spec.successPolicy.targetReplicatedJobs
    endsWithAny: {path: $.jobSet.spec.successPolicy.operator, in: [Any]}
  succeeded: [{condition: Complete}]
  failed: [{condition: Failed}]
  refuse:
    - when: {path: spec.managedBy, and: {path: spec.managedBy, in: [trainer.kubeflow.org/trainjob-controller], not: true}}
      feature: *managed-by

- &kubeflow
  apiVersion: kubeflow.org/v1
  kind: TFJob
  suspend: spec.runPolicy.suspend
  deadline: spec.runPolicy.activeDeadlineSeconds
  nameLabel: training.kubeflow.org/job-name
  podSets:
    - &replica-specs
      each: spec.tfReplicaSpecs
      order: [Chief, Master, PS, Worker, Evaluator]
      template: template
      podLabels: {training.kubeflow.org/replica-type: "{name}"}
      count: [{path: replicas, indexLabel: training.kubeflow.org/replica-index}]
      replacesLate: &fixed-names [{path: $.spec}]
  simulated: {endsWith: [chief, master, worker]}
  succeeded: [{condition: Succeeded}]
  failed: [{condition: Failed}]
  refuse:
    - &kubeflow-managed-by
      when:
        path: spec.runPolicy.managedBy
        and: {path: spec.runPolicy.managedBy, in: [kubeflow.org/training-operator, kubeflow.org/mpi-operator], not: true}
      feature: *managed-by
- <<: *kubeflow
  kind: PyTorchJob
  podSets: [{<<: *replica-specs, each: spec.pytorchReplicaSpecs}]
  refuse:
    - *kubeflow-managed-by
    - {when: {path: spec.elasticPolicy.metrics}, feature: a PyTorchJob that is autoscaled (spec.elasticPolicy.metrics)}
- {<<: *kubeflow, kind: JAXJob, podSets: [{<<: *replica-specs, each: spec.jaxReplicaSpecs}]}
- {<<: *kubeflow, kind: XGBoostJob, podSets: [{<<: *replica-specs, each: spec.xgbReplicaSpecs}]}
- <<: *kubeflow
  kind: PaddleJob
  podSets: [{<<: *replica-specs, each: spec.paddleReplicaSpecs}]

- <<: *kubeflow
  apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  simulated: {endsWith: [launcher]}
  podSets:
    - name: launcher
      template: spec.mpiReplicaSpecs.Launcher.template
      podLabels: {training.kubeflow.org/job-role: launcher}
      late: [{path: spec.launcherCreationPolicy, in: [WaitForWorkersReady]}]
    - &mpi-workers
      name: worker
      when: {path: spec.mpiReplicaSpecs.Worker, and: {path: spec.runLauncherAsWorker, not: true}}
      template: spec.mpiReplicaSpecs.Worker.template
      podLabels: {training.kubeflow.org/job-role: worker}
      replacesLate: *fixed-names
      count: [&mpi-count {path: spec.mpiReplicaSpecs.Worker.replicas, indexLabel: training.kubeflow.org/replica-index}]
    - <<: *mpi-workers
      when: {path: spec.mpiReplicaSpecs.Worker, and: {path: spec.runLauncherAsWorker}}
      count: [{<<: *mpi-count, firstIndex: 1}]

- apiVersion: ray.io/v1
  kind: RayCluster
  suspend: spec.suspend
  shrinks: true
  nameLabel: ray.io/cluster
  podSets:
    - &ray-head
      name: head
      template: spec.headGroupSpec.template
      podLabels: {ray.io/group: headgroup}
    - &ray-workers
      each: spec.workerGroupSpecs
      nameFrom: groupName
      when: {path: suspend, not: true}
      template: template
      podLabels: {ray.io/group: "{name}"}
      count:
        - {path: replicas, default: 0, atLeast: minReplicas, atMost: maxReplicas, indexLabel: ray.io/worker-group-replica-index}
        - {path: numOfHosts, indexLabel: ray.io/replica-host-index}
  refuse:
    - {when: {path: spec.enableInTreeAutoscaling}, feature: &ray-autoscaling a Ray cluster that grows (enableInTreeAutoscaling)}
    - &ray-managed-by
      when: {path: spec.managedBy, and: {path: spec.managedBy, in: [ray.io/kuberay-operator], not: true}}
      feature: *managed-by

- apiVersion: ray.io/v1
  kind: RayJob
  suspend: spec.suspend
  podSets:
    - <<: *ray-head
      template: spec.rayClusterSpec.headGroupSpec.template
      sidecars: [{when: {path: spec.submissionMode, in: [SidecarMode]}, requests: &submitter {cpu: 500m, memory: 200Mi}}]
    - {<<: *ray-workers, each: spec.rayClusterSpec.workerGroupSpecs}
    - name: submitter
      when: {path: spec.submissionMode, in: [HTTPMode, InteractiveMode, SidecarMode], not: true}
      template: spec.submitterPodTemplate
      defaultTemplate: {spec: {restartPolicy: Never, containers: [{name: ray-job-submitter, resources: {requests: *submitter}}]}}
      late: [{path: spec}]
  simulated: {endsWith: [submitter]}
  succeeded: [{path: status.jobDeploymentStatus, in: [Complete], and: {path: status.jobStatus, in: [SUCCEEDED]}}]
  failed: [{path: status.jobDeploymentStatus, in: [Complete, Failed, ValidationFailed]}]
  refuse:
    - {when: {path: spec.clusterSelector}, feature: a RayJob on an existing cluster (spec.clusterSelector)}
    - when: {path: spec.shutdownAfterJobFinishes, not: true}
      feature: a RayJob without spec.shutdownAfterJobFinishes, which KubeRay cannot suspend
    - {when: {path: spec.rayClusterSpec.enableInTreeAutoscaling}, feature: *ray-autoscaling}
    - *ray-managed-by

- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  nameLabel: leaderworkerset.sigs.k8s.io/name
  replicas:
    # During a rolling update with maxSurge there are more than the spec says.
    count: [{path: spec.replicas}, {path: status.replicas, default: 0}]
    indexLabel: leaderworkerset.sigs.k8s.io/group-index
  exclusive:
    topologyKey: [&exclusive-group "metadata.annotations[leaderworkerset.sigs.k8s.io/exclusive-topology]"]
    label: leaderworkerset.sigs.k8s.io/group-key
    hashOf: "{namespace}/{object}-{index}"
  podSets:
    - name: leader
      when: &has-leader {path: spec.leaderWorkerTemplate.leaderTemplate}
      template: spec.leaderWorkerTemplate.leaderTemplate
      podLabels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}
      replacesLate: *fixed-names
    - name: worker
      when: *has-leader
      template: spec.leaderWorkerTemplate.workerTemplate
      count:
        - {path: spec.leaderWorkerTemplate.size, minus: 1, indexLabel: leaderworkerset.sigs.k8s.io/worker-index, firstIndex: 1}
      late: &after-the-leader
        - {path: spec.startupPolicy, in: [LeaderReady]}
        - {path: *exclusive-group}
    - name: main
      when: {<<: *has-leader, not: true}
      template: spec.leaderWorkerTemplate.workerTemplate
      count: [{path: spec.leaderWorkerTemplate.size, indexLabel: leaderworkerset.sigs.k8s.io/worker-index}]
      late: *after-the-leader
      replacesLate: *fixed-names

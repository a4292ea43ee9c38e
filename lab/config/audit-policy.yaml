# One line for each request of the lab's users, and none for the cluster's own work.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    users: ["system:lab", "system:apiserver", "system:anonymous"]
  - level: None
    userGroups: ["system:serviceaccounts:kube-system", "system:nodes"]

  # A long-running request has two stages. The first is kept, so that it shows while it runs.
  - level: Metadata
    verbs: [watch]
    omitStages: [ResponseComplete]
  - level: Metadata
    resources:
      - group: ""
        resources: [pods/attach, pods/exec, pods/log, pods/portforward, "*/proxy"]
    omitStages: [ResponseComplete]

  - level: Metadata
    omitStages: [ResponseStarted]

apiVersion: v1
kind: ServiceAccount
metadata:
  name: chaos-recover
---
# To lift node faults too, bind the account to a ClusterRole with get and patch on nodes.
# For another package's kind, add get on what it changes, with patch for a Patch and delete for a Create.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chaos-recover
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  # To end in-pod faults early and clear up after them. Leave these two out where none are run.
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chaos-recover
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: chaos-recover}
subjects:
  - {kind: ServiceAccount, name: chaos-recover}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: chaos-recover
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        metadata:
          annotations:
            krkn-plugins/opt-out: "true"
        spec:
          serviceAccountName: chaos-recover
          restartPolicy: Never
          # The fault to lift may be a taint.
          tolerations:
            - operator: Exists
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: recover
              image: krkn-plugins
              command: [krkn-plugins, recover, --in-cluster, --namespace, $(NAMESPACE)]
              env:
                - name: NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              resources:
                requests: {cpu: 50m, memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}

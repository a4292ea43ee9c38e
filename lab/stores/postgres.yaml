# PostgreSQL under Patroni, which replicates asynchronously unless it is told otherwise.
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: only-for-the-lab
  uri: postgresql://postgres:only-for-the-lab@db/postgres
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: patroni}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: patroni}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, patch, update, watch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, update, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: patroni}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: patroni}
subjects: [{kind: ServiceAccount, name: patroni}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db, cluster-name: db}}
    spec:
      serviceAccountName: patroni
      terminationGracePeriodSeconds: 5
      containers:
        - name: postgres
          image: 127.0.0.1:5000/lab/stores:1
          args: [patroni]
          env:
            - {name: SYNCHRONOUS, value: "false"}
            - {name: PGHOST, value: /tmp}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
          readinessProbe: {httpGet: {path: /readiness, port: 8008}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec:
  selector: {app: db, role: master}
  ports: [{port: 5432}]

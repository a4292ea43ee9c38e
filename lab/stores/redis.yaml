# Redis with Sentinel. No label says which pod is the primary.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  replicas: 2
  serviceName: redis
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: redis
          image: 127.0.0.1:5000/lab/stores:1
          args: [redis-member]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sentinel}
spec:
  replicas: 3
  selector: {matchLabels: {app: sentinel}}
  template:
    metadata: {labels: {app: sentinel}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: sentinel
          image: 127.0.0.1:5000/lab/stores:1
          args: [sentinel]
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli -p 26379 sentinel replicas orders | grep -q ip"]}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata: {name: sentinel}
spec:
  selector: {app: sentinel}
  ports: [{port: 26379}]

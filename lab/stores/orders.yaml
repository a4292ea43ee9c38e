apiVersion: apps/v1
kind: Deployment
metadata: {name: orders}
spec:
  replicas: 1
  selector: {matchLabels: {app: orders}}
  template:
    metadata: {labels: {app: orders}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: orders
          image: 127.0.0.1:5000/lab/stores:1
          args: [python3, /stores/orders_api.py]
          env:
            - {name: IDEMPOTENT, value: ""}
            - {name: DATABASE_URL, valueFrom: {secretKeyRef: {name: db, key: uri}}}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: orders}
spec:
  selector: {app: orders}
  ports: [{port: 80, targetPort: 8080}]

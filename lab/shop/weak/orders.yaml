apiVersion: v1
kind: Secret
metadata: {name: shop-login, labels: {part: orders}}
stringData: {PASSWORD: only-for-the-lab}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, labels: {part: orders}}
spec:
  replicas: 1
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: checkout
          image: 127.0.0.1:5000/lab/shop:1
          env: [{name: SERVICE, value: checkout}]
          envFrom: [{configMapRef: {name: shop}}, {secretRef: {name: shop-login}}]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: checkout, labels: {part: orders}}
spec:
  selector: {app: checkout}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, labels: {part: orders}}
spec:
  replicas: 1
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: worker
          image: 127.0.0.1:5000/lab/shop:1
          env: [{name: SERVICE, value: worker}]
          envFrom: [{configMapRef: {name: shop}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue, labels: {part: orders}}
spec:
  replicas: 1
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: queue
          image: 127.0.0.1:5000/lab/shop:1
          command: [redis-server, --save, "", --protected-mode, "no"]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: queue, labels: {part: orders}}
spec:
  selector: {app: queue}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: postgres, labels: {part: orders}}
spec:
  replicas: 1
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: postgres
          image: 127.0.0.1:5000/lab/shop:1
          command: [postgres, -h, "*", -k, /tmp]
          lifecycle: {preStop: {exec: {command: [pg_ctl, stop, --mode, fast, --no-wait]}}}
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: postgres, labels: {part: orders}}
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]

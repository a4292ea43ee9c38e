apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: front}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: front}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: catalog}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: catalog}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cart}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: cart}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: checkout, labels: {part: orders}}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: checkout}}}

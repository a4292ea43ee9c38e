kind: ChaosWorkflow
metadata: {name: twice, namespace: shop}
spec:
  templates:
    - {name: first, type: experiment, experimentRef: {name: kill}}
    - {name: second, type: experiment, experimentRef: {name: kill}}
---
kind: Killing
metadata: {name: kill}
scenario: {when: once, matchers: {labels: app=web}, count: 2}

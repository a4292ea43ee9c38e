apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosWorkflow
metadata: {name: held-taint, namespace: shop}
spec:
  templates:
    - name: taint
      type: experiment
      experimentRef: {name: taint-node1}
    - name: settle
      type: delay
      dependencies: [taint]
      delay: {duration: 20s}
    - name: look
      type: experiment
      dependencies: [settle]
      experiment: {kind: DevDemo, scenario: {}}
---
apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosExperiment
metadata: {name: taint-node1, namespace: shop}
spec:
  target:
    kind: Node
    names: [node1]
  action:
    type: node-taint
    parameters: {key: chaos.example.com/drill, value: held, effect: PreferNoSchedule}
  duration: 1s
  rollback: {enabled: false}

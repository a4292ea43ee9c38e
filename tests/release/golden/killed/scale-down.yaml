apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosWorkflow
metadata: {name: squeeze, namespace: shop}
spec:
  errorHandling: {strategy: continue}
  templates:
    - name: kill
      type: experiment
      experiment:
        kind: Killing
        scenario:
          matchers: {deploymentName: web}
    - name: scale
      type: experiment
      dependencies: [kill]
      experiment:
        kind: ScaleDown
        scenario:
          matchers: {deploymentName: web}
          replicas: 1
          duration: 10m
    - name: look
      type: experiment
      dependencies: [scale]
      experiment: {kind: DevDemo, scenario: {}}

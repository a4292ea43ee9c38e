kind: ChaosWorkflow
metadata: {name: demo}
spec:
  templates:
    - name: kill
      type: experiment
      experiment:
        kind: Killing
        scenario: {minAvailable: 2, matchers: {deploymentName: web}}
    - name: delay
      type: delay
      dependencies: [kill]
      delay: {duration: 2s}
    - name: rollout
      type: experiment
      dependencies: [delay]
      experiment:
        kind: Rollout
        scenario: {matchers: {deploymentName: web}}

kind: ChaosWorkflow
metadata: {name: demo}
spec:
  parameters: [{name: url, default: ""}]
  templates:
    - name: kill
      type: experiment
      experiment:
        kind: Killing
        scenario: {wait: 2s, minAvailable: 2, matchers: {deploymentName: web}}
        load: &load {url: "${url}", vus: 5}
    - name: delay
      type: delay
      dependencies: [kill]
      delay: {duration: 2s}
    - name: rollout
      type: experiment
      dependencies: [delay]
      experiment:
        kind: Rollout
        scenario: {wait: 1s, matchers: {deploymentName: web}}
        load: *load

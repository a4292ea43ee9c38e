# For the controller, so every step is inline: see docs/controller.md.
apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosWorkflow
metadata:
  name: cart-drill
  namespace: shop
spec:
  templates:
    - name: kill-one
      type: experiment
      experiment:
        kind: Killing
        scenario:
          matchers: {deploymentName: cart}
          minAvailable: 1
    - name: approve
      type: suspend
      dependencies: [kill-one]
      suspend: {timeout: 1h, onTimeout: abort}
    - name: restart
      type: experiment
      dependencies: [approve]
      experiment:
        kind: Rollout
        scenario:
          matchers: {deploymentName: cart}

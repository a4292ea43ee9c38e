# Kill a pod, let things settle, then restart the workload.
apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosWorkflow
metadata:
  name: cart-drill
  namespace: shop
spec:
  errorHandling:
    strategy: abort         # a failed step cancels the running ones, and nothing more starts
  execution:
    maxParallelism: 2
  templates:
    - name: kill
      type: experiment
      experimentRef: {name: cart-kill}    # any loaded document; a step is one tick
    - name: settle
      type: delay
      dependencies: [kill]
      delay: {duration: 30s}
    - name: restart
      type: experiment
      dependencies: [settle]
      experiment:                         # or inline, with no name or schedule
        kind: Rollout
        scenario:
          matchers: {deploymentName: cart}
---
kind: Killing
metadata:
  name: cart-kill           # with no namespace, it takes the workflow's
scenario:
  when: once
  minAvailable: 2
  matchers: {deploymentName: cart}
---
# Load it beside the scenarios, or store it in the cluster. Every section but `enforcement` is optional.
apiVersion: chaos.chaosplane.io/v1alpha1
kind: BlastRadiusPolicy
metadata:
  name: shop-limits
spec:
  enforcement: Enforce      # or Audit, which only warns
  scope:
    namespaces: [shop, shop-*]
  protectedResources:
    labels: {tier: payments}
    names:
      - {kind: StatefulSet, name: orders-db}
  targetLimits:
    maxTargets: 20
  actionLimits:
    allowedActions: [pod-kill, rollout, scale-down, node-taint]
    maxDuration: 10m
  timeWindows:
    blocked:
      - {name: new-year, schedule: "0 18 31 12 *", duration: 12h, timezone: Europe/Paris}

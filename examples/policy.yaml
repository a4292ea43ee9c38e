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

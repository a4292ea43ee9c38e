# ChaosPlane's spelling of a NetworkDelay. Run it with --repository.
apiVersion: chaos.chaosplane.io/v1alpha1
kind: ChaosExperiment
metadata:
  name: cart-lag
  namespace: shop
spec:
  target:
    kind: Pod                 # Node for node-drain and node-taint
    labelSelector:            # or names
      matchLabels: {app: cart}
  action:
    type: network-delay
    parameters:               # the kind's fields
      latency: 100ms
      count: 50%              # without it, every match
  duration: 1m
  steadyState:
    before:
      - name: cart-is-up
        type: k8s
        k8s: {resource: pods, labelSelector: app=cart, condition: {minReady: 2}}

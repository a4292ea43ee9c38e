# Rehearse a node upgrade: remove this namespace's pods, one node at a time.
kind: NodeDrain
metadata:
  name: upgrade-drill
  namespace: shop
scenario:
  when: once
  specs:
    strategy: evict           # or delete
    readinessTimeout: 5m      # for the recovery after each node
    minReady: 2               # Ready pods that the namespace needs before the next node
  guard:
    matchers:
      labels: {app: db}       # these stay
  # To cordon whole nodes and evict in every namespace, with --allow-node-faults:
  # cordon: true
  # nodeSelector: {pool: spot}
  # duration: 5m

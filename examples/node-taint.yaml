# Keep new pods off the spot nodes for five minutes. Run it with --allow-node-faults.
kind: NodeTaint
metadata:
  name: no-spot
  namespace: shop           # holds the undo records
scenario:
  when: once
  nodeSelector: {pool: spot}    # or `nodeNames: [node-a, node-b]`
  key: chaos.example.com/drill
  value: spot
  effect: NoSchedule        # or PreferNoSchedule, or NoExecute, which also evicts
  duration: 5m

kind: NodeDrain
metadata: {name: spot-drill, namespace: shop}
scenario:
  when: once
  cordon: true
  nodeSelector: {pool: spot}
  duration: 5m

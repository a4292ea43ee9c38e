# Find the weaknesses of a namespace, and prove them. Run it with --repository.
kind: Audit
metadata:
  name: shop-audit
  namespace: shop
scenario:
  when: once
  prove: true                   # without it, the audit only reads
  url: [http://front:8080/]     # without it, entry points are found
  optional: [recommendations]   # the shop should work without this Service
  allowOutage: false            # true also tries workloads that have one replica
  allowDataLoss: false          # true also evicts pods whose state is on no persistent volume

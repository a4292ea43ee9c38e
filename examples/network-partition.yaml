# Keep one cart pod from reaching a database. Run it with --repository.
kind: NetworkPartition
metadata:
  name: cart-cut-off
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  cidrs: [10.20.0.0/16]     # peers; also podSelector
  ports: [5432]             # only packets addressed to these
  direction: egress         # ingress, egress or both
  duration: 1m              # it ends by then, even if this run is killed

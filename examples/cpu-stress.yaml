# Burn half a core in one cart pod. Run it with --repository.
kind: CpuStress
metadata:
  name: cart-busy
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  workers: 1                # processes
  load: 50                  # each one's share of a core, in percent
  duration: 1m              # it ends by then, even if this run is killed

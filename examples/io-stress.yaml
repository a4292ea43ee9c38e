# Write and sync 64 MiB over and over in one cart pod. Run it with --repository.
kind: IoStress
metadata:
  name: cart-thrash
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  size: 64M                 # disk space in all, shared among the workers
  duration: 1m              # it ends by then, even if this run is killed

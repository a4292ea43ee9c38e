# Hang one cart pod. Run it with --repository.
kind: PodFreeze
metadata:
  name: cart-hung
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  duration: 1m              # it ends by then, even if this run is killed

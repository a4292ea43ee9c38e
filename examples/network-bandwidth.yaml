# Hold one cart pod to a megabit a second. Run it with --repository.
kind: NetworkBandwidth
metadata:
  name: cart-trickle
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  rate: 1mbit               # 1mbps would be a megabyte
  duration: 1m              # it ends by then, even if this run is killed

# Add 100 ms to all that one cart pod sends. Run it with --repository.
kind: NetworkDelay
metadata:
  name: cart-lag
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  latency: 100ms            # added once to each round trip
  jitter: 10ms              # so from 90 to 110 ms
  duration: 1m              # it ends by then, even if this run is killed

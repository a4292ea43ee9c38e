# Lose three in ten of the packets that one cart pod sends. Run it with --repository.
kind: NetworkLoss
metadata:
  name: cart-lossy
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  percent: 30               # each packet is drawn on its own
  duration: 1m              # it ends by then, even if this run is killed

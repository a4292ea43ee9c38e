# Leave the cart one replica for two minutes.
kind: ScaleDown
metadata:
  name: cart-squeeze
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart    # also statefulsetName
  replicas: 1               # what remains; 0 is an outage
  duration: 2m              # then it gets back what it had

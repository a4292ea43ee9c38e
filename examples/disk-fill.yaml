# Fill the volume of one cart pod. Run it with --repository.
kind: DiskFill
metadata:
  name: cart-full
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  path: /data               # or volume, by its name in the pod
  percent: 100              # or size, such as 2G
  duration: 1m              # it ends by then, even if this run is killed

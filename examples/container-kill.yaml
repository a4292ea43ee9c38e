# End one cart pod's main process, and time its restart. Run it with --repository.
kind: ContainerKill
metadata:
  name: cart-crash
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  signal: SIGTERM           # one that PID 1 handles; add containerName if the pod has several

# Every two minutes, evict one pod of the cart, as long as two Ready ones remain.
kind: Killing
metadata:
  name: cart-churn
  namespace: shop           # nothing outside it is touched
scenario:
  interval: 2m              # or `when: once`, or `cron: "*/10 9-17 * * 1-5"`
  wait: 10s                 # into each period; less than the interval
  matchers:                 # the union of all that are given
    deploymentName: cart
    labels: {app: cart-worker}
  count: 1                  # or a share of the matches, such as 25%
  minAvailable: 2           # in each workload; or a share of its replicas, such as 50%
  strategy: evict           # evict, delete or force-delete
  recoveryTimeout: 90s      # fail unless a replacement is Ready by then
  dryRun: false

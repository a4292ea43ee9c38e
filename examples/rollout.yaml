# Restart the cart on weekday mornings, as `kubectl rollout restart` would.
kind: Rollout
metadata:
  name: cart-restart
  namespace: shop
scenario:
  cron: "30 9 * * 1-5"      # in the local time of the runner; UTC in the images
  matchers:
    deploymentName: cart    # also daemonsetName and statefulsetName
  recoveryTimeout: 10m      # for the new generation to be fully available

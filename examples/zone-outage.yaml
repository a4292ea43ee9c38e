# Cut off every pod of the namespace in one zone. Run it with --repository.
kind: ZoneOutage
metadata:
  name: lost-zone
  namespace: shop
scenario:
  when: once
  # zone: eu-west-1a        # without it, one is drawn
  follow: true              # pods that start there meanwhile are cut off too
  duration: 1m              # it ends by then, even if this run is killed

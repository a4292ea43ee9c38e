# Delete every pod of the cache at once, to see a cold start.
kind: GorillaKill
metadata:
  name: cache-wipe
  namespace: shop
scenario:
  when: once                # or `when: periodic` with an interval or a cron
  matchers:
    labels: app=cache,!canary   # a selector as kubectl takes it, or a map of labels
  recoveryTimeout: 5m       # one deadline for all of them

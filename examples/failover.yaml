# Make a replica of db take over. Run it with --repository.
kind: Failover
metadata:
  name: lose-the-primary
  namespace: shop
scenario:
  when: once
  matchers:
    statefulsetName: db     # the store's pods; it finds the primary among them
  how: isolate              # or kill, or freeze
  duration: 45s             # without this, it ends 5s after a replica has taken over

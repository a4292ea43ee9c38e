# The weak cart's liveness check calls Redis.
kind: NetworkPartition
metadata: {name: deep-liveness}
scenario:
  when: once
  matchers: {deploymentName: cart}
  count: 100%  # The front's connections may all lead to one.
  podSelector: app=redis
  duration: 8s
load: {url: "http://front:8080/", from: cluster, vus: 3, maxErrorRate: 1%}

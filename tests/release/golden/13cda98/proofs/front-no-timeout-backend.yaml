# Fails while front has the weakness no-timeout. Run it with --repository.
kind: NetworkPartition
metadata:
  name: front-no-timeout-backend
  namespace: market
scenario:
  when: once
  matchers:
    deploymentName: front
  count: 1
  minAvailable: '0'
  duration: 12s
  allowRestarts: true
  services:
  - backend:80
  recoveryTimeout: 2m
load:
  url: http://front:80/
  from: cluster
  vus: 1
  connections: fresh
  requests:
    timeout: 10s
  maxP99: 9s
  maxOutage: 2m

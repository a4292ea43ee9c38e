# Fails while front has the weakness hard-dependency. Run it with --repository.
kind: ConnectionReset
metadata:
  name: front-hard-dependency-backend
  namespace: market
scenario:
  when: once
  matchers:
    deploymentName: front
  count: 1
  minAvailable: '0'
  duration: 4s
  allowRestarts: true
  services:
  - backend:80
  recoveryTimeout: 2m
load:
  url: http://front:80/
  from: cluster
  vus: 4
  connections: fresh
  maxErrorRate: 1%

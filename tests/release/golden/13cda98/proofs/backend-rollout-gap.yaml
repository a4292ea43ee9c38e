# Fails while backend has the weakness rollout-gap. Run it with --repository.
kind: Audit
metadata:
  name: backend-rollout-gap
  namespace: market
scenario:
  when: once
  prove: true
  retest: true
  rules:
  - rollout-gap
  workloads:
  - backend
  url:
  - http://front:80/
  optional:
  - backend
  allowOutage: true
  rate: 40

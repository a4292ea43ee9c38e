# Fails while backend has the weakness one-replica. Run it with --repository.
kind: Audit
metadata:
  name: backend-one-replica
  namespace: market
scenario:
  when: once
  prove: true
  retest: true
  rules:
  - one-replica
  workloads:
  - backend
  url:
  - http://front:80/
  optional:
  - backend
  allowOutage: true
  rate: 40

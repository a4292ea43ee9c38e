# Fails while front has the weakness no-budget. Run it with --repository.
kind: Audit
metadata:
  name: front-no-budget
  namespace: market
scenario:
  when: once
  prove: true
  retest: true
  rules:
  - no-budget
  workloads:
  - front
  url:
  - http://front:80/
  optional:
  - backend
  allowOutage: true
  rate: 40

# The weak catalog has one replica.
kind: Killing
metadata: {name: lost-pod}
scenario:
  when: once
  matchers: {deploymentName: catalog}
load: {url: "http://front:8080/", from: cluster, vus: 3, maxErrorRate: 1%}

# The weak front has no fallback for recommendations.
kind: ScaleDown
metadata: {name: missing-dependency}
scenario:
  when: once
  matchers: {deploymentName: recommendations}
  replicas: 0
  duration: 5s
load: {url: "http://front:8080/", from: cluster, vus: 3, maxErrorRate: 1%}

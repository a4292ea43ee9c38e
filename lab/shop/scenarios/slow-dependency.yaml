# The weak front waits for recommendations, which it could do without.
kind: NetworkDelay
metadata: {name: slow-dependency}
scenario:
  when: once
  matchers: {deploymentName: recommendations}
  latency: 1500ms
  duration: 5s
load: {url: "http://front:8080/", from: cluster, vus: 3, maxP99: 1200ms}

kind: NetworkLoss
metadata: {name: lossy, namespace: shop}
scenario:
  when: once
  matchers: {podName: echo}
  percent: 30
  duration: 10m

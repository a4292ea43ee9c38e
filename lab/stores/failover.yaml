# Cuts the primary of postgres.yaml off while orders.yaml takes orders, and then looks for each order that was acknowledged.
kind: Failover
metadata: {name: orders}
scenario: {when: once, matchers: {statefulsetName: db}, how: isolate}
load:
  url: http://orders
  from: cluster
  steps:
    - {name: order, method: POST, path: /orders, body: {ref: "{{id}}"}, expect: {status: 201}}
  writes:
    step: order
    readBack: {path: /orders, ids: "$.orders[*].ref", next: $.next}

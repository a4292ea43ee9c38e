kind: Killing
metadata: {name: kill, namespace: shop}
scenario: {when: once, matchers: {labels: app=web}, count: 2}
---
kind: Killing
metadata: {name: café, namespace: shop}
scenario: {when: once, matchers: {labels: app=web}, count: 2}
---
kind: GorillaKill
metadata: {name: gorilla, namespace: shop}
scenario: {when: once, matchers: {labels: app=web}, count: 3}
---
kind: NetworkLoss
metadata: {name: loss, namespace: shop}
scenario: {when: once, matchers: {labels: app=web}, count: 25%, percent: 30, duration: 1m}
---
kind: NodeTaint
metadata: {name: taint, namespace: shop}
scenario: {when: once, nodeSelector: pool=spot, count: 2, key: drill, effect: NoSchedule, duration: 1m}

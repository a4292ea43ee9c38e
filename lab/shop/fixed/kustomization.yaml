resources: [../weak]
configMapGenerator:
  - {name: shop, behavior: replace, literals: [VARIANT=fixed]}
replicas:
  - {name: catalog, count: 2}
patches:
  - target: {kind: Deployment, name: catalog}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 2}}}}
  - target: {kind: Deployment, name: cart}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/livenessProbe/timeoutSeconds, value: 5}

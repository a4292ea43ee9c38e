resources: [../weak, budgets.yaml]
configMapGenerator:
  - {name: shop, behavior: replace, literals: [VARIANT=fixed]}
replicas:
  - {name: catalog, count: 2}
  - {name: cart, count: 2}
  - {name: checkout, count: 2}
patches:
  - target: {kind: Deployment, name: front|catalog|cart|checkout}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 2}}}}
      - op: replace
        path: /spec/template/spec/containers/0/readinessProbe
        value: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 1, timeoutSeconds: 2}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}, matchLabelKeys: [app]}
  - target: {kind: Deployment, name: cart}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/livenessProbe/timeoutSeconds, value: 5}

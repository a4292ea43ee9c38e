# The CRDs and the controller: see docs/controller.md. Set the image and the repository, then `kubectl apply -k`.
resources:
  - controller.yaml
  - crds.yaml
# Rights first: a run must be able to list policies from the moment that their CRD exists.
sortOptions: {order: fifo}
images:
  - name: registry.example.com/chaos-controller
    newName: registry.example.com/chaos-controller
    newTag: latest
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [--repository=registry.example.com/chaos]

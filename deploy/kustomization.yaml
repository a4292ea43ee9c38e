# The CRDs and the controller: see docs/controller.md. Set the image and the repository, then `kubectl apply -k`.
resources:
  - crds.yaml
  - controller.yaml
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

# Lifts the faults of dead runs once a minute. Set the namespace and the image, then `kubectl apply -k`.
namespace: shop
images:
  - name: krkn-plugins
    newName: registry.example.com/chaos
    newTag: dev-demo
resources:
  - cronjob.yaml

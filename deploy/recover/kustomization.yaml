# Lifts the faults of dead runs once a minute. Set the namespace, and the image that
# `krkn-plugins images controller` builds, then `kubectl apply -k`.
namespace: shop
images:
  - name: krkn-plugins
    newName: registry.example.com/chaos-controller
    newTag: latest
resources:
  - cronjob.yaml

"""Serves ChaosWorkflow resources. Each runs in a pod of the `workflow` image, so there is no second engine."""

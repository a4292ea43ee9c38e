"""Changes to the cluster, as data. Kinds make them; only the executor applies them."""

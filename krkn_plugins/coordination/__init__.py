"""How runs know of each other, through Leases and ConfigMaps in the target namespace."""

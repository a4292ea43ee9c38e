resources: [shop.yaml, orders.yaml]
configMapGenerator:
  - {name: shop, literals: [VARIANT=weak]}

resources: [shop.yaml]
configMapGenerator:
  - {name: shop, literals: [VARIANT=weak]}

# Evict one pod of the cart under load, and fail if its users notice.
kind: Killing
metadata: {name: cart-under-load, namespace: shop}
scenario:
  when: once
  matchers: {deploymentName: cart}
  minAvailable: 2

load:                       # from before the fault until after the recovery
  vus: 10                   # each sends ten requests a second
  requests:
    method: GET
    url: https://shop.example.com/cart
    headers: {Authorization: {env: CART_LOGIN}}
  maxErrorRate: 1%
  maxP99: 500ms
  maxOutage: 1s

steadyState:
  before:                   # or nothing is injected
    - &healthy
      name: three-ready
      type: k8s
      k8s: {resource: pods, labelSelector: app=cart, condition: {minReady: 3}}
  after: [*healthy]
  recoveryTimeout: 1m

abortConditions:
  - name: checkout-answers
    type: http
    http: {url: "https://shop.example.com/checkout/health"}

testing:
  client: prometheus        # at PROMETHEUS_URL
  specs:
    - query: sum(rate(http_requests_total{job="cart", code=~"5.."}[2m]))
      operator: inf
      threshold: 0.5
      onNoData: pass        # the series exists only once there was an error

# Reset one cart pod's connections to a database. Run it with --repository.
kind: ConnectionReset
metadata:
  name: cart-dropped
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  ports: [5432]             # peers; also services, podSelector, hosts and cidrs
  once: false               # true destroys the open connections and blocks nothing
  duration: 1m              # it ends by then, even if this run is killed

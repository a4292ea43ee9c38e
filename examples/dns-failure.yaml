# Keep one cart pod from resolving two sets of names. Run it with --repository.
kind: DnsFailure
metadata:
  name: cart-no-dns
  namespace: shop
scenario:
  when: once
  matchers:
    deploymentName: cart
  count: 1                  # pods; or a percentage of the matches
  domains: [db, "*.example.com"]  # leave it out for every name
  duration: 1m              # it ends by then, even if this run is killed

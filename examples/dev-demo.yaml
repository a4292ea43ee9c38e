# Lists the pods and waits. A safe first run, which shows that access works.
kind: DevDemo
metadata:
  name: look-around
  namespace: shop
scenario:
  when: once
  wait: 2s                  # after listing

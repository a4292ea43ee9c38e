version: 0.1
log:
  level: warn
http:
  addr: "@REGISTRY@"
storage:
  filesystem:
    rootdirectory: "@STATE@/registry"
  delete:
    enabled: true
# Older krknctl releases read an image's labels from its schema 1 manifest.
compatibility:
  schema1:
    enabled: true

version: 0.1
log:
  level: warn
http:
  # On every address of the lab, so that pods reach it too.
  addr: ":5000"
storage:
  filesystem:
    rootdirectory: "@STATE@/registry"
  delete:
    enabled: true
# Older krknctl releases read an image's labels from its schema 1 manifest.
compatibility:
  schema1:
    enabled: true

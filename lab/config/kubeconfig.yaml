apiVersion: v1
kind: Config
current-context: lab
contexts:
  - name: lab
    context:
      cluster: lab
      user: "@USER@"
clusters:
  - name: lab
    cluster:
      server: https://@BRIDGE_IP@:6443
      certificate-authority-data: "@CA@"
users:
  - name: "@USER@"
    user:
      token: "@TOKEN@"

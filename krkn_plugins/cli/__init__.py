"""The `krkn-plugins` command. Each command imports its libraries only when it runs."""

#!/usr/bin/env bash
# Starts a kubelet, in a mount namespace that `cluster.sh` made for it.
set -euo pipefail

# Two kubelets would fight over the sockets and log links at these fixed paths.
for folder in /var/lib/kubelet /var/log; do
  mount --make-private "$folder"
  mount -t tmpfs lab "$folder"
done

# A kubelet rewrites these settings for the whole machine. It gets copies to write to.
mount --make-private /proc
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
  [[ -e $setting ]] || continue
  copy=/var/lib/kubelet/sysctl-${setting##*/}
  cat "$setting" >"$copy"
  mount --bind "$copy" "$setting"
done

exec kubelet "$@"

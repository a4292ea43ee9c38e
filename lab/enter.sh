#!/usr/bin/env bash
# shellcheck source-path=SCRIPTDIR
# The inner half of `lab exec`: enter.sh FOLDER COMMAND...
set -euo pipefail
source "${BASH_SOURCE[0]%/*}/common.sh"
source "$SOURCE_DIR/relay.sh"

cd "$1" || die "the lab has its own $1: run from another folder"
shift

state=$(<"$INSIDE_MARKER")
export LAB_STATE=$state
export LAB_AUDIT_LOG=$state/logs/audit.log
export LAB_REGISTRY=$REGISTRY
export KUBECONFIG=$state/kubeconfig
export KUBECACHEDIR=$state/kubectl-cache
export DOCKER_HOST=$DOCKER_SOCKET
export PATH=$state/clients:$PATH
unset DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH DOCKER_API_VERSION
# No proxy can be reached from here.
unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy
# When the tests themselves run in a pod, these would lead clients to that pod's cluster.
unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT

relay "$@"

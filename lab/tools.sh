# shellcheck shell=bash disable=SC2034
# Finds the programs that the lab runs, and fetches the missing ones into the cache.

KUBERNETES_VERSION=1.34.3
KUBERNETES_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl)
PYTHON_BASE_DIR=$CACHE/python-base-8
# In the base image's apt cache, not installed, so that an image's build can install them with no network.
# The benchmarks also build the images of earlier releases, which need stress-ng.
INJECTOR_PACKAGES="haproxy iproute2 nftables stress-ng"
SHOP_PACKAGES="postgresql python3-psycopg2 redis-server"
STORE_PACKAGES="mariadb-server nats-server patroni python3-kubernetes rabbitmq-server"

# Leaves TOOL_ENV, the variables under which every tool is found and runs.
fetch_tools() {
  TOOL_PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
  TOOL_ENV=()
  provide_kubernetes
  provide_dns
  provide_debian_tools
  TOOL_ENV+=("PATH=$TOOL_PATH")
  cached "$PYTHON_BASE_DIR" "the Python base image" build_python_base
}

# cached FOLDER DESCRIPTION FILLER [ARGUMENT...]
# The filler works in a draft folder that gets its real name last, so an interrupted
# download never passes for a finished one.
cached() {
  local folder=$1 description=$2 filler=$3 draft=$1.partial log=$CACHE/fetch.log
  [[ -d $folder ]] && return
  say "fetching $description (log: $log)"
  rm -rf --one-file-system "$draft"
  # Not in an `if` or before `||`, where bash would carry on past a failing step.
  set +e
  (
    set -e
    "$filler" "$draft" "${@:4}"
  ) &>"$log" </dev/null
  local status=$?
  set -e
  if ((status != 0)); then
    tail -n 15 "$log" >&2
    rm -rf --one-file-system "$draft"
    die "could not fetch $description"
  fi
  mv "$draft" "$folder"
}

find_tool() { PATH=$TOOL_PATH type -P "$1"; }

have_tools() {
  local program
  for program; do find_tool "$program" >/dev/null || return 1; done
}

provide_kubernetes() {
  if have_tools "${KUBERNETES_PROGRAMS[@]}" &&
    [[ $("$(find_tool kubelet)" --version) == *" v${KUBERNETES_VERSION%.*}."* ]]; then
    return
  fi
  local folder=$CACHE/kubernetes-$KUBERNETES_VERSION conda
  if conda=$(find_conda); then
    cached "$folder" "Kubernetes and etcd from conda-forge" download_from_conda "$conda"
  else
    cached "$folder" "the Kubernetes $KUBERNETES_VERSION release" download_release
  fi
  TOOL_PATH=$folder/bin:$TOOL_PATH
}

provide_dns() {
  local conda
  if ! have_tools coredns && conda=$(find_conda); then
    cached "$CACHE/coredns" "CoreDNS from conda-forge" download_dns "$conda"
    TOOL_PATH=$CACHE/coredns/bin:$TOOL_PATH
  fi
}

download_dns() {
  install_from_conda "$1" "$2" coredns
  link_from_conda "$1" coredns
}

find_conda() { find_tool micromamba || find_tool mamba || find_tool conda; }

download_from_conda() {
  install_from_conda "$1" "$2" "kubernetes-server=$KUBERNETES_VERSION" kubernetes-client etcd
  link_from_conda "$1" "${KUBERNETES_PROGRAMS[@]}" etcd
}

# install_from_conda FOLDER CLIENT PACKAGE...
install_from_conda() {
  local folder=$1 conda=$2
  # A package folder of our own keeps a second copy out of the user's conda cache.
  CONDA_PKGS_DIRS=$folder/packages \
    "$conda" create --yes --quiet --prefix "$folder/env" --override-channels --channel conda-forge "${@:3}"
  rm -rf "$folder/packages"
}

link_from_conda() {
  local folder=$1 program
  mkdir "$folder/bin"
  for program in "${@:2}"; do
    ln -s "../env/bin/$program" "$folder/bin/"
    test -x "$folder/bin/$program"
  done
}

download_release() {
  local folder=$1 program checksum architecture
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  local url=${LAB_KUBERNETES_URL:-https://dl.k8s.io/release}/v$KUBERNETES_VERSION/bin/linux/$architecture
  local curl=(curl --fail --silent --show-error --location --retry 3)
  mkdir -p "$folder/bin"
  cd "$folder/bin" || return
  for program in "${KUBERNETES_PROGRAMS[@]}"; do
    "${curl[@]}" --output "$program" "$url/$program"
    checksum=$("${curl[@]}" "$url/$program.sha256")
    sha256sum --check --strict --quiet <<<"${checksum%% *}  $program"
    chmod +x "$program"
  done
}

find_cni_plugins() {
  local folder
  for folder in "$@" /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    if [[ -x $folder/bridge && -x $folder/host-local && -x $folder/loopback ]]; then
      echo "$folder"
      return
    fi
  done
  return 1
}

# It goes into images that have no C library.
have_static_busybox() { have_tools busybox && ! ldd "$(find_tool busybox)" &>/dev/null; }

missing_debian_packages() {
  have_tools dockerd docker || echo docker.io
  have_tools containerd containerd-shim-runc-v2 || echo containerd
  have_tools runc || echo runc
  have_tools docker-registry || echo docker-registry
  have_tools etcd || echo etcd-server
  have_tools iptables || echo iptables
  have_tools nft || echo nftables
  have_tools ip || echo iproute2
  have_tools openssl || echo openssl
  have_tools mmdebstrap || echo mmdebstrap
  have_static_busybox || echo busybox-static
  find_cni_plugins >/dev/null || echo containernetworking-plugins
  [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || echo debian-archive-keyring
}

provide_debian_tools() {
  local packages root=
  mapfile -t packages < <(missing_debian_packages)
  if ((${#packages[@]})); then
    have apt-get || die "there is no apt-get to fetch these with, so install them: ${packages[*]}"
    # Named after its content, so that a change in what the machine lacks is noticed.
    root=$CACHE/debian-$(cksum <<<"${packages[*]}" | cut -d' ' -f1)
    cached "$root" "Debian packages: ${packages[*]}" unpack_debian_packages "${packages[@]}"
    local libraries
    libraries=lib/$(uname -m)-linux-gnu
    TOOL_PATH=$root/usr/sbin:$root/usr/bin:$root/sbin:$root/bin:$TOOL_PATH
    TOOL_ENV+=("LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries")
    if [[ -d $root/usr/$libraries/xtables ]]; then TOOL_ENV+=("XTABLES_LIBDIR=$root/usr/$libraries/xtables"); fi
  fi
  DEBIAN_ROOT=$root
  TOOL_ENV+=("CNI_PLUGINS=$(find_cni_plugins "$root/usr/lib/cni")")
}

unpack_debian_packages() {
  local root=$1 apt=$1/apt package
  shift
  mkdir -p "$apt/lists/partial" "$apt/archives/partial"
  local apt_get=(apt-get --quiet --config-file "$CONFIG_DIR/apt.conf"
    -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o "Dir::Cache::Archives=$apt/archives")
  # One broken third-party source must not stop us. The next step fails if it mattered.
  "${apt_get[@]}" update || true
  # From Debian 13 on, the client is a package of its own.
  if [[ " $* " == *" docker.io "* ]] && "${apt_get[@]}" download --print-uris docker-cli; then set -- "$@" docker-cli; fi
  "${apt_get[@]}" install --download-only --reinstall --yes --no-install-recommends "$@"
  for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$root"; done
  rm -rf "$apt"

  # Installing would have made these links.
  if [[ -e $root/usr/sbin/xtables-nft-multi ]]; then
    local name
    for name in {iptables,ip6tables}{,-save,-restore}; do ln -sf xtables-nft-multi "$root/usr/sbin/$name"; done
  fi
}

build_python_base() {
  local folder=$1 keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  [[ -e $keyring ]] || keyring=$DEBIAN_ROOT$keyring
  mkdir -p "$folder"
  # The namespaces take the chroot's mounts and processes with them if this is interrupted.
  # shellcheck disable=SC2016 # mmdebstrap gives the hook its $1.
  env "${TOOL_ENV[@]}" TMPDIR="$folder" unshare --mount --pid --fork --kill-child --mount-proc \
    mmdebstrap --mode=root --variant=apt --keyring="$keyring" \
    --include=bash,ca-certificates,python3,python3-venv \
    --aptopt='APT::Sandbox::User "root"' \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/info/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='chroot "$1" apt-get install --download-only --yes --no-install-recommends '"$INJECTOR_PACKAGES $SHOP_PACKAGES $STORE_PACKAGES" \
    --skip=cleanup/apt --aptopt='Acquire::Retries "0"' \
    --customize-hook='rm -f "$1/etc/resolv.conf" "$1/etc/hostname" "$1"/var/cache/apt/*.bin' \
    bookworm "$folder/rootfs.tar" "${LAB_DEBIAN_MIRROR:-http://deb.debian.org/debian}"
}

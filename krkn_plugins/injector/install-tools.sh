#!/bin/bash
# At an image's build: installs the packages of those of the named programs that the base lacks.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
declare -A debian=([nft]=nftables [ip]=iproute2 [ss]=iproute2 [tc]=iproute2) fedora=([nft]=nftables [ip]=iproute [ss]=iproute [tc]=iproute-tc)

debs=() rpms=()
for program; do
  if ! command -v "$program" >/dev/null; then
    debs+=("${debian[$program]:-$program}") rpms+=("${fedora[$program]:-$program}")
  fi
done

# stress-ng links to the loaders of graphics drivers, for a stressor that is never used. The drivers would bring LLVM and
# z3, and every pod would have to pull them. An empty package takes their place, so that apt finds nothing missing.
leave_out_graphics_drivers() {
  local folder version
  folder=$(mktemp -d)
  version=$(apt-cache show --no-all-versions libgbm1 | sed -n 's/^Version: //p')
  mkdir -m 755 "$folder/DEBIAN"
  cat >"$folder/DEBIAN/control" <<END
Package: krkn-plugins-no-mesa
Version: 1
Architecture: all
Maintainer: krkn-plugins
Provides: libegl-mesa0 (= $version), mesa-libgallium (= $version)
Description: Stands in for graphics drivers that stress-ng does not need
END
  dpkg-deb --build "$folder" "$folder.deb" >/dev/null
  dpkg --install --force-unsafe-io "$folder.deb" >/dev/null
  rm -r "$folder" "$folder.deb"
}

if ((${#debs[@]} == 0)); then
  exit
elif command -v apt-get >/dev/null; then
  # The index of packages is built only when it is used.
  apt-get update -qq -o pkgCacheFile::Generate=false
  if [[ " ${debs[*]} " == *" stress-ng "* ]]; then
    leave_out_graphics_drivers
  fi
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "${debs[@]}" >/dev/null
  rm -rf /var/lib/apt/lists/* /var/cache/apt/*
elif command -v dnf >/dev/null; then
  dnf install --assumeyes --setopt=install_weak_deps=False "${rpms[@]}"
  dnf clean all
else
  echo "the base has neither apt-get nor dnf, so give it these itself: $*" >&2
  exit 1
fi

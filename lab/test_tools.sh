# shellcheck shell=bash
# The programs that only tests and benchmarks need, which the demo should not have to wait for.

# Prints a PATH on which they all are.
test_tools_path() {
  local path=$PATH packages=() program folder conda
  # shellcheck disable=SC2034 # `have` reads it.
  TOOL_PATH=$PATH
  for program in chromium prometheus wrk; do have "$program" || packages+=("$program"); done
  if ((${#packages[@]})); then
    have apt-get || die "there is no apt-get to fetch these with, so install them: ${packages[*]}"
    folder=$CACHE/test-tools-$(cksum <<<"${packages[*]}" | cut -d' ' -f1)
    cached "$folder" "Debian packages: ${packages[*]}" unpack_test_tools "${packages[@]}"
    path=$folder/launchers:$path
  fi
  if ! have cosign && conda=$(find_conda); then
    cached "$CACHE/cosign" "cosign from conda-forge" download_cosign "$conda"
    path=$CACHE/cosign/bin:$path
  fi
  echo "$path"
}

unpack_test_tools() {
  local root=$1 program
  unpack_debian_packages "$@" fonts-dejavu-core
  mkdir "$root/launchers"
  for program in "${@:2}"; do install "$CONFIG_DIR/launcher.sh" "$root/launchers/$program"; done
  echo '<fontconfig><dir prefix="relative">usr/share/fonts</dir></fontconfig>' >"$root/fonts.conf"
}

download_cosign() {
  install_from_conda "$1" "$2" cosign
  link_from_conda "$1" cosign
}

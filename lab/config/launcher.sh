#!/usr/bin/env bash
# Starts the program of its own name from Debian packages that are unpacked, not installed.
root=$(realpath "${0%/*}/..") name=${0##*/} libraries=lib/$(uname -m)-linux-gnu
export LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries:$root/usr/$libraries/pulseaudio
export FONTCONFIG_FILE=$root/fonts.conf
if [[ $name == chromium ]]; then exec "$root/usr/lib/chromium/chromium" "$@"; fi
exec "$root/usr/bin/$name" "$@"

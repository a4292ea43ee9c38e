# shellcheck shell=bash
# Makes the lab's images from files in the cache, since nothing can be pulled.

PAUSE_IMAGE=$REGISTRY/lab/pause:1

load_images() {
  expect "the Docker engine" docker version
  expect "the registry" bash -c ": </dev/tcp/${REGISTRY/://}"
  assemble_busybox_root
  publish_busybox_image "$PAUSE_IMAGE" 'sleep 1000000000'
  publish_busybox_image "$REGISTRY/lab/web:1" 'httpd -f -p 8080 -h /www'
  docker import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    --change 'ENV LANG=C.UTF-8' --change 'CMD ["python3"]' \
    "$PYTHON_BASE" "$REGISTRY/lab/python:3.11"
}

assemble_busybox_root() {
  mkdir -p busybox/{bin,etc,www}
  mkdir -m 1777 busybox/tmp
  install "$(type -P busybox)" busybox/bin/
  local applet
  for applet in $(busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "busybox/bin/$applet"
  done
  printf '%s\n' root:x:0:0::/:/bin/sh nobody:x:65534:65534::/:/bin/false >busybox/etc/passwd
  echo ok >busybox/www/index.html
}

publish_busybox_image() {
  local image=$1 program=$2
  # PID 1 ignores a signal that it has no handler for, so a shell supplies one.
  local script="trap 'exit 0' TERM INT; $program & wait \$!"
  tar --create --directory busybox . |
    docker import --change 'ENV PATH=/bin' --change "CMD [\"/bin/sh\", \"-c\", \"$script\"]" - "$image"
  docker push --quiet "$image"
}

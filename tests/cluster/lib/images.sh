# Building images with buildah and copying them to the nodes, with no registry.

BASE_IMAGE=localhost/python:3.13-slim

run_buildah() {
  mkdir -p "$IMAGES"
  cat >"$IMAGES/storage.conf" <<EOF
[storage]
driver = "overlay"
graphroot = "$IMAGES/store"
runroot = "$IMAGES/runroot"
EOF
  cat >"$IMAGES/containers.conf" <<EOF
[containers]
# Stay within the caller's limits: raising them takes CAP_SYS_RESOURCE.
default_ulimits = ["nofile=$(ulimit -Hn)", "nproc=$(ulimit -Hu | sed s/unlimited/-1/)"]
[engine]
helper_binaries_dir = ["$TOOLS/debian/usr/lib/podman"]
[network]
network_config_dir = "$IMAGES/networks"
EOF
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$IMAGES/policy.json"
  # No search registries. Pass --pull=never as well.
  : >"$IMAGES/registries.conf"
  local extra=()
  case ${1:-} in
    bud | build | from | commit | push) extra=(--signature-policy "$IMAGES/policy.json") ;;
  esac
  # chroot isolation needs no cgroups and changes nothing in the machine's network.
  CONTAINERS_STORAGE_CONF=$IMAGES/storage.conf CONTAINERS_REGISTRIES_CONF=$IMAGES/registries.conf \
    CONTAINERS_CONF=$IMAGES/containers.conf BUILDAH_ISOLATION=chroot \
    unshare --mount buildah "${1:---help}" "${extra[@]}" "${@:2}"
}

# image_from_directory DIRECTORY NAME [buildah config options]
image_from_directory() {
  local container
  container=$(run_buildah from scratch)
  run_buildah add --quiet "$container" "$1" / >/dev/null
  run_buildah config "${@:3}" "$container"
  run_buildah commit --quiet --rm "$container" "$2" >/dev/null
}

# The process that holds a pod's namespaces open.
make_pause_image() {
  [[ -e $IMAGES/pause.tar ]] && return
  mkdir -p "$IMAGES/pause"
  gcc -Os -static -s -x c -o "$IMAGES/pause/pause" - <<'EOF'
#include <signal.h>
#include <unistd.h>
static void stop(int sig) { _exit(0); }
int main(void) {
  signal(SIGINT, stop);
  signal(SIGTERM, stop);
  signal(SIGCHLD, SIG_IGN); /* reaps orphans when the pod shares its PID namespace */
  for (;;) pause();
}
EOF
  image_from_directory "$IMAGES/pause" "$PAUSE_IMAGE" --entrypoint '["/pause"]' --user 65535:65535
  run_buildah push --quiet "$PAUSE_IMAGE" "docker-archive:$IMAGES/pause.tar:$PAUSE_IMAGE"
}

# A stand-in for python:3.13-slim: Debian 13 with its own CPython 3.13, in /usr/bin.
make_base_image() {
  local name=$BASE_IMAGE root=$IMAGES/base-root
  run_buildah inspect --type image "$name" >/dev/null 2>&1 && return
  say "building $name"
  rm -rf --one-file-system "$root"
  unshare --mount debootstrap --variant=minbase --include=python3-venv \
    trixie "$root" >"$IMAGES/debootstrap.log" || die "see $IMAGES/debootstrap.log"
  rm -rf "${root:?}"/dev/* "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*_* \
    "$root"/usr/share/{doc,locale,man} "$root"/etc/resolv.conf \
    "$root"/usr/lib/python3*/EXTERNALLY-MANAGED
  ln -s /usr/bin/python3 "$root/usr/local/bin/python"
  ln -s /usr/bin/python3 "$root/usr/local/bin/python3"
  image_from_directory "$root" "$name" --cmd python3 --env LANG=C.UTF-8 \
    --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
  rm -rf "$root"
  say "built $name"
}

# `docker build`, on the stand-in base and with the machine's way to reach a package index.
build_image() {
  local mounts=(--volume "$RUN/pip.conf:/etc/pip.conf:ro") ca=${PIP_CERT:-${SSL_CERT_FILE:-}}
  {
    echo "[global]"
    [[ -z ${PIP_INDEX_URL:-} ]] || echo "index-url = $PIP_INDEX_URL"
    [[ -z $ca ]] || echo "cert = /run/ca.crt"
  } >"$RUN/pip.conf"
  [[ -z $ca ]] || mounts+=(--volume "$ca:/run/ca.crt:ro")
  run_buildah build --layers --pull=never --build-arg "BASE_IMAGE=$BASE_IMAGE" "${mounts[@]}" "$@"
}

# All images travel in one uncompressed archive, so a layer that they share is copied once.
load_images() {
  local layout=$RUN/oci names name n imports=()
  [[ -d $RUN/node-1 ]] || die "images need a pods cluster that is up"
  make_base_image
  say "building the images"
  names=$("$HERE/build-images" "$SELF" "$TIER" _build 2>"$LOGS/build.log") ||
    { tail -n 30 "$LOGS/build.log" >&2; die "see $LOGS/build.log"; }
  say "copying them to the nodes"
  rm -rf "$layout"
  # A push skips the layers that it finds there uncompressed, which only this form writes.
  mkdir -p "$layout/blobs"
  run_buildah push --quiet --disable-compression "${names%%$'\n'*}" "dir:$layout/blobs/sha256"
  rm "$layout"/blobs/sha256/{manifest.json,version}
  for name in $names; do
    # The full name is the one that a kubelet gives to a bare "app:tag".
    run_buildah push --quiet "$name" "oci:$layout:docker.io/library/$name"
  done
  for ((n = 1; n <= NODES; n++)); do
    tar -c -C "$layout" . | "$SELF" "$TIER" node "$n" exec ctr -n k8s.io images import - >/dev/null &
    imports+=($!)
  done
  for n in "${imports[@]}"; do wait "$n"; done
  rm -rf "$layout"
  say "the nodes have the images"
}

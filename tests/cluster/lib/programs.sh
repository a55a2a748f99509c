# The programs that a cluster needs: from conda-forge where it has them, else from Debian.

# conda_env NAME PACKAGE...
conda_env() {
  local prefix=$TOOLS/$1
  shift
  [[ $(cat "$prefix/.complete" 2>/dev/null) == "$*" ]] && return
  say "installing $*"
  rm -rf "$prefix"
  "$PYTHON" "$HERE/conda.py" "$prefix" "$@"
  echo "$*" >"$prefix/.complete"
}

# One unreachable source of the machine's is no reason to stop; a missing package will say so.
apt_update() {
  [[ ${APT_UPDATED:-} ]] || apt-get update -qq 2>"$TOOLS/apt-update.log" || true
  APT_UPDATED=1
}

# apt_need COMMAND PACKAGE...: install the packages unless COMMAND is there.
apt_need() {
  command -v "$1" >/dev/null && return
  shift
  say "installing $*"
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 \
    install -qq -y --no-install-recommends "$@" >/dev/null
}

install_control_plane() {
  apt_need ip iproute2
  conda_env control kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-node=1.34 \
    kubernetes-helm=4 etcd postgresql=18 openssl
}

install_node() {
  local package
  conda_env node runc cni-plugins buildah coredns
  apt_need nft nftables
  apt_need gcc gcc libc6-dev
  apt_need debootstrap debootstrap
  # Unpacked instead of installed, so that no system service is enabled.
  # buildah needs netavark to be present even when it makes no network.
  [[ -e $TOOLS/debian/.complete ]] && return
  say "installing containerd netavark"
  mkdir -p "$TOOLS/debian"
  apt_update
  (cd "$TOOLS/debian" && apt-get -qq -o APT::Sandbox::User=root download containerd netavark)
  for package in "$TOOLS"/debian/*.deb; do
    dpkg -x "$package" "$TOOLS/debian"
    rm "$package"
  done
  touch "$TOOLS/debian/.complete"
}

# Both tiers share the tools, and may start together.
install_programs() {
  {
    flock 8
    install_control_plane
    ((NODES == 0)) || install_node
  } 8>"$TOOLS/.lock"
}

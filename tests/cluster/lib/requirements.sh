# Whether this machine can run a tier.

# Prints why it cannot, or nothing.
obstacle() {
  local controller user=()
  ((EUID == 0)) || user=(--user --map-current-user --keep-caps)
  unshare "${user[@]}" --net --mount --pid --ipc --fork mount -t proc proc /proc 2>/dev/null ||
    { echo "this user may not create Linux namespaces"; return; }
  PATH=$PATH:/usr/sbin:/sbin command -v ip >/dev/null ||
    { ((EUID == 0)) && command -v apt-get >/dev/null; } ||
    { echo "it needs the 'ip' command (iproute2)"; return; }
  ((NODES)) || return 0
  ((EUID == 0)) || { echo "its nodes need root"; return; }
  command -v apt-get >/dev/null || { echo "its nodes need Debian's packages"; return; }
  for controller in $CONTROLLERS; do
    grep -q ":$controller:" /proc/self/cgroup ||
      { echo "its nodes need a separately mounted cgroup v1 '$controller' controller"; return; }
  done
}

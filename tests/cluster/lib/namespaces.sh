# Entering and ending the Linux namespaces that hold the cluster and each of its nodes.

# A PID file names the first process of a PID namespace. Killing that process
# ends everything in the namespace, and with it the mounts and network links.
# The start time is recorded too, so that a reused PID is never signalled.
started_at() { awk '{print $22}' "/proc/$1/stat" 2>/dev/null; }

live_pid() {
  local pid start
  [[ -s $1 ]] && read -r pid start <"$1" && [[ $(started_at "$pid") == "$start" ]] &&
    echo "$pid"
}

gone() { ! live_pid "$1"; }

kill_namespace() {
  local pid
  pid=$(live_pid "$1") || return 0
  kill -KILL "$pid"
  wait_for 30 "process $pid to end" gone "$1"
}

# become_init PID-FILE: the first call in a new PID namespace. Until /proc is
# mounted again it still shows this process under its outer PID.
become_init() {
  local pid
  read -r pid _ </proc/self/stat
  echo "$pid $(started_at "$pid")" >"$1"
  mount -t proc proc /proc
}

reap_forever() { while :; do sleep infinity & wait $! || true; done; }

# First process of the cluster's namespaces.
cluster_init() {
  become_init "$RUN/init.pid"
  mount -t tmpfs tmpfs /dev/shm
  # The only name server is the cluster's own, and it forwards nothing.
  echo "nameserver $CONTROL_IP" >"$RUN/resolv.conf"
  mount --bind "$RUN/resolv.conf" /etc/resolv.conf
  ip link set lo up
  ip link add br0 address 02:00:00:00:00:01 type bridge
  ip address add "$CONTROL_IP/24" dev br0
  ip link set br0 up
  readlink /proc/self/ns/pid >"$RUN/init.ready"
  reap_forever
}

# True under `exec`, where the cluster's first process is PID 1.
inside() { [[ $(readlink /proc/self/ns/pid) == "$(cat "$RUN/init.ready" 2>/dev/null)" ]]; }

# in_cluster CMD...
in_cluster() {
  local pid user=()
  if inside; then
    env "$@"
    return
  fi
  pid=$(live_pid "$RUN/init.pid") || die "the $TIER cluster is not up"
  ((EUID == 0)) || user=(--user --preserve-credentials)
  nsenter --target "$pid" "${user[@]}" --net --mount --pid --ipc \
    env --chdir="$PWD" "$@"
}

# on_node N CMD... (from inside the cluster)
on_node() {
  local pid
  pid=$(live_pid "$RUN/node-$1/init.pid") || die "node $1 is not running"
  shift
  nsenter --target "$pid" --net --mount --pid --ipc --uts --cgroup "$@"
}

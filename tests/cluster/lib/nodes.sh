# Nodes: a kubelet, containerd and kube-proxy in namespaces and cgroups of their own.

# The cgroups are made below the caller's own, so any limit on the caller also
# holds for the pods. $RUN/cgroups lists them, one "controller directory" a line.
make_cgroups() {
  local controller own dir name
  name=queuety-tests-$(cksum <<<"$RUN" | cut -d' ' -f1)
  for controller in $CONTROLLERS; do
    own=$(awk -F: -v c="$controller" '$2 == c {print $3}' /proc/self/cgroup)
    dir=/sys/fs/cgroup/${controller#name=}${own%/}/$name
    echo "$controller $dir" >>"$RUN/cgroups"
    make_cgroup "$dir"
    # Otherwise all nodes together would weigh as much as any one process beside them.
    [[ $controller != cpu ]] || echo 4096 >"$dir/cpu.shares"
  done
}

make_cgroup() {
  mkdir -p "$1"
  if [[ -e $1/cpuset.cpus ]]; then # a new cpuset is empty and takes no process
    cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
    cat "$1/../cpuset.mems" >"$1/cpuset.mems"
  fi
}

# remove_cgroups [NODE]
remove_cgroups() {
  local dir
  [[ -e $RUN/cgroups ]] || return 0
  while read -r _ dir; do
    dir+=/${1:-}
    [[ ! -d $dir ]] || find "$dir" -depth -type d -delete || return 1
  done <"$RUN/cgroups"
}

write_node_config() {
  local n=$1 dir=$RUN/node-$1
  mkdir -p "$dir"/{lib,log,cni}
  cat >"$dir/cni/10-bridge.conflist" <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$POD_NET.$n.0/24", "dataDir": "/run/cni-ipam"}}]}
EOF
  cat >"$dir/containerd.toml" <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE_IMAGE"
  disable_apparmor = true
  # Never ask for a negative oom_score_adj, which takes CAP_SYS_RESOURCE.
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$TOOLS/node/lib/cni"
  conf_dir = "$dir/cni"
EOF
  cat >"$dir/kubelet.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$RUN/pki/ca.crt"}}
clusterDomain: cluster.local
clusterDNS: ["$CONTROL_IP"]
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
volumePluginDir: /var/lib/kubelet/volume-plugins
# A nearly full disk must neither evict pods nor delete images: none can be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
EOF
}

# First process of a node's namespaces: join the node's cgroups, then make
# them the root of all the cgroups that the node can see.
node_init() {
  local dir
  become_init "$RUN/node-$1/init.pid"
  while read -r _ dir; do
    make_cgroup "$dir/node-$1"
    echo $$ >"$dir/node-$1/cgroup.procs"
  done <"$RUN/cgroups"
  exec unshare --cgroup bash "$SELF" "$TIER" _node_boot "$1"
}

node_boot() {
  local n=$1 dir=$RUN/node-$1 controller setting
  echo "node-$n" >/proc/sys/kernel/hostname
  umount --recursive /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for controller in $CONTROLLERS; do
    mount --mkdir -t cgroup -o "${controller/name=/none,name=}" cgroup \
      "/sys/fs/cgroup/${controller#name=}"
  done
  # The kubelet, containerd and CNI have fixed paths in these three.
  mount -t tmpfs tmpfs /run
  mount --bind "$dir/lib" /var/lib
  mount --bind "$dir/log" /var/log
  # A kubelet sets these for the whole machine. Give it plain files that
  # already hold what it wants, so the real settings stay as they are.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >/run/sysctl
    mount --bind /run/sysctl "/proc/sys/${setting%=*}"
    rm /run/sysctl
  done
  mount --make-rshared /

  wait_for 20 "the node's link" ip link show eth0
  ip link set lo up
  ip address add "$NET.$((10 + n))/24" dev eth0
  ip link set eth0 up
  ip route add default via "$CONTROL_IP" # which has no default route itself
  echo 1 >/proc/sys/net/ipv4/ip_forward

  daemon "node-$n-containerd" containerd --config "$dir/containerd.toml"
  wait_for 30 containerd ctr version
  ctr -n k8s.io images import "$IMAGES/pause.tar"
  daemon "node-$n-kubelet" kubelet --config "$dir/kubelet.yaml" \
    --kubeconfig "$RUN/node-$n.kubeconfig" --node-ip "$NET.$((10 + n))"
  # The size of the conntrack table is machine-wide too; 0 leaves it alone.
  daemon "node-$n-kube-proxy" kube-proxy --kubeconfig "$RUN/proxy.kubeconfig" \
    --proxy-mode=nftables --cluster-cidr="$POD_NET.0.0/16" \
    --conntrack-max-per-core=0 --oom-score-adj=0
  reap_forever
}

start_node() {
  local n=$1 pidfile=$RUN/node-$1/init.pid
  gone "$pidfile" >/dev/null || die "node $n is already running"
  daemon "node-$n" unshare --net --mount --pid --ipc --uts --fork bash "$SELF" "$TIER" _node_init "$n"
  wait_for 10 "node $n to start" live_pid "$pidfile"
  ip link add "node$n" master br0 up type veth \
    peer name eth0 address "02:00:00:00:01:0$n" netns "$(live_pid "$pidfile")"
  ip route replace "$POD_NET.$n.0/24" via "$NET.$((10 + n))"
}

node_ready() {
  kubectl wait --for=condition=Ready --timeout=0 "node/node-$1" &&
    [[ -z $(kubectl get "node/node-$1" -o 'jsonpath={.spec.taints}') ]] &&
    on_node "$1" nft list table ip kube-proxy
}

# node N ACTION (from inside the cluster)
node() {
  local n=${1:-} action=${2:-}
  [[ $n && -d $RUN/node-$n ]] || die "no such node: '$n'"
  case $action in
    partition) ip link set "node$n" nomaster ;;
    heal) ip link set "node$n" master br0 ;;
    stop)
      ip link delete "node$n" 2>/dev/null || true
      kill_namespace "$RUN/node-$n/init.pid"
      # A kubelet that finds its old pods' cgroups spends seconds on each before it starts any.
      wait_for 30 "the cgroups to empty" remove_cgroups "node-$n"
      ;;
    start)
      start_node "$n"
      wait_for 90 "node $n" node_ready "$n"
      ;;
    exec) on_node "$n" "${@:3}" ;;
    *) die "node actions: partition, heal, stop, start, exec" ;;
  esac
}

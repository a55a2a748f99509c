# Paths, addresses and small helpers. Expects $HERE (this harness) and $TIER.

REPO=$(realpath "$HERE/../..")
SELF=$HERE/cluster
export PYTHON=${PYTHON:-$REPO/.venv/bin/python}

# User "nobody" must be able to reach the cache (so not under /root), and it must lie
# outside /run, /var/lib and /var/log, which each node replaces.
CACHE=$(realpath -m "${QUEUETY_TEST_CACHE:-/var/tmp/queuety-tests-$UID}")
export QUEUETY_TEST_CACHE=$CACHE
TOOLS=$CACHE/tools
IMAGES=$CACHE/images
RUN=$CACHE/$TIER/run   # deleted by `down`
LOGS=$CACHE/$TIER/logs # kept until the next `up`

case $TIER in
  apiserver) NODES=0 ;;
  pods) NODES=2 ;;
  *) echo "The tier is 'apiserver' or 'pods', not '$TIER'." >&2; exit 2 ;;
esac

# These addresses exist only inside the cluster's network namespace.
NET=10.200.0   # the control plane is .1, node N is .(10+N)
CONTROL_IP=$NET.1
POD_NET=10.244 # node N's pods are in 10.244.N.0/24
SERVICE_CIDR=10.96.0.0/16
API_SERVICE_IP=10.96.0.1
DSN=postgresql://postgres:postgres@$CONTROL_IP:5432/postgres
PAUSE_IMAGE=localhost/pause:local
# Without name=systemd, containerd misses OOM kills and reports them as "Error".
CONTROLLERS="cpu cpuacct cpuset memory devices freezer blkio pids name=systemd"

say() { printf '[%3ds] %s\n' "$SECONDS" "$*" >&2; }
die() { echo "cluster: $*" >&2; exit 1; }

# We run programs from the cache, and its default place is open to every user.
make_cache() {
  (umask 022 && mkdir -p "$CACHE/$TIER" "$TOOLS")
  [[ -O $CACHE ]] || die "$CACHE belongs to another user; set QUEUETY_TEST_CACHE"
}

# wait_for SECONDS WHAT CMD...
wait_for() {
  local deadline=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what; see $LOGS"
    sleep 0.25
  done
}

# daemon LOG-NAME CMD...
daemon() {
  local log=$LOGS/$1.log
  shift
  setsid --fork "$@" </dev/null >>"$log" 2>&1
}

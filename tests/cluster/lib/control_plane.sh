# What runs beside the nodes: etcd, the API server, its controllers, DNS and PostgreSQL.

start_postgres() {
  local as=() data=$RUN/postgres
  mkdir "$data"
  if ((EUID == 0)); then # PostgreSQL refuses to run as root
    chown nobody "$data"
    as=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
  fi
  echo postgres >"$RUN/postgres.password"
  "${as[@]}" initdb -D "$data" -U postgres --pwfile="$RUN/postgres.password" \
    -A scram-sha-256 -E UTF8 --no-locale --no-sync >>"$LOGS/postgres.log" 2>&1 ||
    die "initdb failed; see $LOGS/postgres.log"
  echo "host all all all scram-sha-256" >>"$data/pg_hba.conf"
  daemon postgres "${as[@]}" postgres -D "$data" -c listen_addresses="$CONTROL_IP" \
    -c unix_socket_directories= -c max_connections=300
}

start_apiserver() {
  daemon kube-apiserver sh -c 'echo $$ >"$0" && exec "$@"' "$RUN/apiserver.pid" kube-apiserver \
    --etcd-servers=http://127.0.0.1:2379 \
    --bind-address="$CONTROL_IP" --advertise-address="$CONTROL_IP" \
    --service-cluster-ip-range="$SERVICE_CIDR" \
    --tls-cert-file="$RUN/pki/apiserver.crt" --tls-private-key-file="$RUN/pki/apiserver.key" \
    --client-ca-file="$RUN/pki/ca.crt" --token-auth-file="$RUN/pki/tokens.csv" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --service-account-issuer=https://kubernetes.default.svc.cluster.local \
    --service-account-key-file="$RUN/pki/service-accounts.key" \
    --service-account-signing-key-file="$RUN/pki/service-accounts.key" \
    --kubelet-client-certificate="$RUN/pki/kubelet-client.crt" \
    --kubelet-client-key="$RUN/pki/kubelet-client.key" \
    --kubelet-preferred-address-types=InternalIP
}

# apiserver ACTION (from inside the cluster)
apiserver() {
  case ${1:-} in
    freeze) kill -STOP "$(cat "$RUN/apiserver.pid")" ;;
    thaw) kill -CONT "$(cat "$RUN/apiserver.pid")" ;;
    *) die "apiserver actions: freeze, thaw" ;;
  esac
}

start_control_plane() {
  daemon etcd etcd --logger=zap --data-dir "$RUN/etcd" \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380 --initial-advertise-peer-urls http://127.0.0.1:2380 \
    --initial-cluster default=http://127.0.0.1:2380
  start_apiserver
  start_postgres
  wait_for 90 "the API server" kubectl get --raw /readyz
  daemon kube-controller-manager kube-controller-manager \
    --kubeconfig="$RUN/controller-manager.kubeconfig" --leader-elect=false --secure-port=0 \
    --use-service-account-credentials --root-ca-file="$RUN/pki/ca.crt" \
    --service-account-private-key-file="$RUN/pki/service-accounts.key" \
    --flex-volume-plugin-dir="$RUN/flex-volumes"
  # PostgreSQL runs outside any pod, under the name postgres.default.svc.
  kubectl create -f - >/dev/null <<EOF
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: default}
spec: {ports: [{name: postgres, port: 5432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: postgres, namespace: default, labels: {kubernetes.io/service-name: postgres}}
addressType: IPv4
ports: [{name: postgres, port: 5432}]
endpoints: [{addresses: ["$CONTROL_IP"]}]
EOF
}

start_dns() {
  cat >"$RUN/Corefile" <<EOF
.:53 {
  bind $CONTROL_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG test
  }
}
EOF
  daemon coredns coredns -conf "$RUN/Corefile"
}

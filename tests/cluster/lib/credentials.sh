# Certificates, tokens and kubeconfigs, made afresh for each cluster.

# certificate NAME SUBJECT EXTENSION...
certificate() {
  local name=$1 subject=$2 args=() extension
  shift 2
  for extension; do args+=(-addext "$extension"); done
  [[ $name == ca ]] || args+=(-CA "$RUN/pki/ca.crt" -CAkey "$RUN/pki/ca.key"
    -addext "basicConstraints=critical,CA:FALSE")
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 30 \
    -subj "$subject" -keyout "$RUN/pki/$name.key" -out "$RUN/pki/$name.crt" \
    "${args[@]}" 2>>"$LOGS/openssl.log"
}

# identity NAME USER [GROUP]: a bearer token and $RUN/NAME.kubeconfig.
identity() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,$2,$1${3:+,$3}" >>"$RUN/pki/tokens.csv"
  cat >"$RUN/$1.kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://$CONTROL_IP:6443", certificate-authority: "$RUN/pki/ca.crt"}}]
users: [{name: $1, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: $1}}]
EOF
}

make_credentials() (
  umask 077
  mkdir "$RUN/pki"
  # Python 3.13 verifies strictly and rejects a CA without keyUsage.
  certificate ca /CN=test-cluster-ca keyUsage=critical,keyCertSign,cRLSign
  certificate apiserver /CN=kube-apiserver extendedKeyUsage=serverAuth \
    "subjectAltName=IP:$CONTROL_IP,IP:$API_SERVICE_IP,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
  certificate kubelet-client /O=system:masters/CN=kube-apiserver extendedKeyUsage=clientAuth
  openssl genrsa -out "$RUN/pki/service-accounts.key" 2048
  identity admin admin system:masters
  identity controller-manager system:kube-controller-manager
  identity scheduler system:kube-scheduler
  identity proxy system:kube-proxy
  for ((n = 1; n <= NODES; n++)); do identity "node-$n" "system:node:node-$n" system:nodes; done
)

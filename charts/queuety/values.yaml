# values.schema.json describes and checks every value.

# One image serves as the operator and as the workers' sidecar.
image:
  repository: queuety
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Empty: the whole cluster. Otherwise only these namespaces, with Roles and no ClusterRole.
namespaces: []
readNodeLeases: true

crd:
  install: true

replicas: 2
resyncSeconds: 30
logLevel: info

resources:
  requests: {cpu: 50m, memory: 160Mi}
  limits: {memory: 512Mi}

sidecar:
  resources:
    requests: {cpu: 20m, memory: 96Mi}
    limits: {memory: 512Mi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Objects for the Prometheus Operator, whose CRDs must be installed.
monitoring:
  podMonitors: false
  alerts: false
  labels: {}

# The dashboard of one database, behind a ClusterIP Service.
dashboard:
  enabled: false
  database: {secretName: "", key: uri}
  token: {secretName: "", key: token}
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}

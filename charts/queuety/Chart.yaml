apiVersion: v2
name: queuety
description: The Queuety operator, which runs long Python jobs on Kubernetes and PostgreSQL.
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars and CEL rules need 1.29. The suffix admits versions such as 1.30.2-gke.1.
kubeVersion: ">=1.29.0-0"

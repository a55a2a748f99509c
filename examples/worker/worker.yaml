apiVersion: queuety.dev/v1alpha1
kind: QueuetyWorker
metadata:
  name: primes
spec:
  image: primes:1
  app: primes:app
  database:
    secretRef: {name: primes-db, key: uri}
  staleTimeoutSeconds: 30
  template:
    spec:
      containers:
        - name: worker
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 256Mi}

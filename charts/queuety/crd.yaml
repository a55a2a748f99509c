# The one source of the CRD: `kubectl apply -f` takes this file, and templates/crd.yaml includes it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queuetyworkers.queuety.dev
  annotations:
    # Deleting the CRD would delete every QueuetyWorker.
    helm.sh/resource-policy: keep
spec:
  group: queuety.dev
  scope: Namespaced
  names:
    kind: QueuetyWorker
    listKind: QueuetyWorkerList
    plural: queuetyworkers
    singular: queuetyworker
    shortNames: [qw]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Pods, type: integer, jsonPath: .status.readyReplicas}
        - {name: Draining, type: integer, jsonPath: .status.drainingReplicas}
        - {name: Pending, type: integer, jsonPath: .status.jobs.pending}
        - {name: Processing, type: integer, jsonPath: .status.jobs.processing}
        - {name: Unclaimable, type: integer, priority: 1, jsonPath: .status.jobs.unclaimable}
        - {name: Buried, type: integer, priority: 1, jsonPath: .status.jobs.buried}
        - {name: Image, type: string, priority: 1, jsonPath: .spec.image}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Deployment of Queuety workers, each with a sidecar that talks to PostgreSQL.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name becomes a label value, so it can have at most 63 characters
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What to run, and against which database.
              type: object
              required: [image, database]
              x-kubernetes-validations:
                - rule: has(self.app) != has(self.command)
                  message: set exactly one of app and command
              properties:
                image:
                  description: The worker container's image.
                  type: string
                  maxLength: 1024
                  pattern: '^\S+$'
                app:
                  description: The application that `queuety work` runs, as `MODULE:NAME`.
                  type: string
                  maxLength: 512
                  x-kubernetes-validations:
                    - rule: self.matches('^[^\\s:/$-]+:[^\\s:/$-]+$')
                      message: app must look like MODULE:NAME, for example reports.jobs:app
                command:
                  description: The command of a worker loop of your own, instead of `app`.
                  type: array
                  minItems: 1
                  items: {type: string}
                database:
                  description: Where the credentials are. Only the sidecar receives them.
                  type: object
                  required: [secretRef]
                  x-kubernetes-validations:
                    - rule: "!(has(self.secretRef.key) && has(self.keys))"
                      message: set secretRef.key for a URI or keys for separate values, not both
                  properties:
                    secretRef:
                      description: A Secret in this resource's namespace.
                      type: object
                      required: [name]
                      properties:
                        name: &secretName
                          description: The Secret's name.
                          type: string
                          maxLength: 253
                          pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'
                        key:
                          <<: &secretKey {type: string, maxLength: 253, pattern: '^[-._a-zA-Z0-9]+$'}
                          description: >-
                            The key that holds a connection URI. Without it, these keys are read
                            where present: `uri`, `host`, `port`, `dbname` or `database`, `user` or
                            `username`, `password` and `sslmode`.
                    keys:
                      description: The Secret's keys for separate values, where they have other names.
                      type: object
                      properties:
                        host: {<<: *secretKey, description: The key that holds the host.}
                        port: {<<: *secretKey, description: The key that holds the port.}
                        dbname: {<<: *secretKey, description: The key that holds the database's name.}
                        user: {<<: *secretKey, description: The key that holds the user.}
                        password: {<<: *secretKey, description: The key that holds the password.}
                        sslmode: {<<: *secretKey, description: The key that holds the SSL mode.}
                    tls:
                      description: PEM files for TLS, from Secrets in this resource's namespace.
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.cert) == has(self.key)
                          message: a client certificate needs both cert and key
                      properties:
                        ca:
                          description: The authority that signed the server's certificate.
                          type: object
                          required: [name]
                          properties:
                            name: *secretName
                            key: {<<: *secretKey, description: The key., default: ca.crt}
                        cert:
                          description: The client certificate.
                          type: object
                          required: [name]
                          properties:
                            name: *secretName
                            key: {<<: *secretKey, description: The key., default: tls.crt}
                        key:
                          description: The client certificate's private key, without a passphrase.
                          type: object
                          required: [name]
                          properties:
                            name: *secretName
                            key: {<<: *secretKey, description: The key., default: tls.key}
                queues:
                  description: The queues to take jobs from. A name has no comma, space or `$`.
                  type: array
                  default: [default]
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-list-type: set
                  items: {type: string, maxLength: 200, pattern: '^[^,\s$\x00]+$'}
                replicas:
                  description: The number of pods; `/scale` sets it. Ignored when `autoscaling` is set.
                  type: integer
                  format: int32
                  default: 1
                  minimum: 0
                concurrency:
                  description: How many jobs one process runs at once.
                  type: integer
                  default: 1
                  minimum: 1
                  maximum: 10000
                processes:
                  description: Worker processes per pod. A pod has `processes` × `concurrency` slots.
                  type: integer
                  default: 1
                  minimum: 1
                  maximum: 256
                staleTimeoutSeconds:
                  description: >-
                    A job that does not beat for this long is requeued, unless its dispatch or its
                    handler sets another timeout.
                  type: integer
                  format: int32
                  default: 600
                  minimum: 1
                autoscaling:
                  description: Makes the number of pods follow the jobs. Off unless given.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.minReplicas <= self.maxReplicas
                      message: minReplicas must not exceed maxReplicas
                  properties:
                    minReplicas:
                      description: The fewest pods.
                      type: integer
                      format: int32
                      default: 0
                      minimum: 0
                    maxReplicas:
                      description: The most pods, not counting those that drain.
                      type: integer
                      format: int32
                      default: 20
                      minimum: 1
                    idleSeconds:
                      description: How long a pod must have been unneeded before it is removed.
                      type: integer
                      format: int32
                      default: 60
                      minimum: 0
                drain:
                  description: What a terminating pod does with its running jobs.
                  type: object
                  default: {}
                  properties:
                    timeoutSeconds:
                      description: >-
                        How long they may go on. Shortly before that they are handed off, uncharged,
                        and resume elsewhere; 0 hands them off at once.
                      type: integer
                      format: int32
                      default: 3600
                      minimum: 0
                template:
                  description: A partial pod template, merged into the pod.
                  type: object
                  properties:
                    metadata:
                      description: The pods' metadata.
                      type: object
                      properties:
                        labels:
                          description: More labels for the pods.
                          type: object
                          additionalProperties: {type: string}
                        annotations:
                          description: More annotations for the pods.
                          type: object
                          additionalProperties: {type: string}
                    spec:
                      # Only what the merge reads is declared. The API server checks the rest on the
                      # Deployment, so that pod fields newer than this file pass through.
                      description: >-
                        Any field of a PodSpec. Containers merge by name: `worker`, `sidecar`, or one
                        of your own.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        containers: &containers
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys: [name]
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required: [name]
                            properties:
                              name: {type: string}
                              env: &named
                                type: array
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  required: [name]
                                  properties:
                                    name: {type: string}
                              volumeMounts:
                                type: array
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                  required: [name, mountPath]
                                  properties:
                                    name: {type: string}
                                    mountPath: {type: string}
                              securityContext: &open
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                        initContainers: *containers
                        volumes: *named
                        securityContext: *open
                        tolerations: {type: array, items: *open}
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration:
                  description: The `metadata.generation` that this status describes.
                  type: integer
                  format: int64
                selector:
                  description: The pods' label selector, for `/scale`.
                  type: string
                desiredReplicas:
                  description: Pods that the Deployment is set to.
                  type: integer
                replicas:
                  description: Pods that exist and are not terminating.
                  type: integer
                readyReplicas:
                  description: Pods that are ready and not terminating.
                  type: integer
                drainingReplicas:
                  description: Terminating pods, which finish their jobs and claim no more.
                  type: integer
                jobs:
                  description: >-
                    The jobs in this resource's queues, counted every few seconds. Absent while the
                    database cannot be reached.
                  type: object
                  properties:
                    pending:
                      description: Jobs that wait, due or not.
                      type: integer
                    processing:
                      description: Jobs that run.
                      type: integer
                    unclaimable:
                      description: Pending jobs whose handler no deployed worker has.
                      type: integer
                    buried:
                      description: Jobs that are out of attempts.
                      type: integer
                conditions:
                  description: "`Ready` and `Progressing`."
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}

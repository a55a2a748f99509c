# The image that the Dockerfile at the top of this repository builds.
ARG QUEUETY_IMAGE=queuety:0.1.0
FROM ${QUEUETY_IMAGE}
COPY primes.py .

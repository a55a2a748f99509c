# The image that the Dockerfile at the top of this repository builds.
ARG QUEUETY_IMAGE=queuety:0.1.0
FROM ${QUEUETY_IMAGE}
# It runs as user 10001. Put your own `RUN pip install ...` between `USER root` and `USER 10001:10001`.
COPY primes.py .

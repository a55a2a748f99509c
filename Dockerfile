# One image serves as the operator, as the sidecar and as a base for workers.
ARG BASE_IMAGE=python:3.13-slim

# Apart from pyproject.toml, so that only a change to this list installs everything again.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml /
RUN python -c "import tomllib; project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
extras = project['optional-dependencies']; \
print(*project['dependencies'], *extras['operator'], *extras['dashboard'], sep='\n')" \
    > /requirements.txt

FROM ${BASE_IMAGE} AS dependencies
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /build
COPY --from=requirements /requirements.txt .
COPY constraints.txt .
# pip byte-compiles what it installs, which a read-only root could never do later.
RUN python -m venv /opt/queuety \
 && /opt/queuety/bin/pip install -c constraints.txt -r requirements.txt

# Queuety gets a layer of its own, so that a change to it rebuilds and ships only that.
FROM dependencies AS package
COPY pyproject.toml README.md ./
COPY src src
COPY sidecar sidecar
COPY operator operator
RUN /opt/queuety/bin/pip install --no-deps --no-warn-script-location --root /package .

FROM ${BASE_IMAGE}
COPY --from=dependencies /opt/queuety /opt/queuety
COPY --from=package /package /
ENV PATH=/opt/queuety/bin:$PATH PYTHONPATH=/app PYTHONUNBUFFERED=1
# The build backend leaves out a missing package without a word, hence the imports.
RUN python -c "import queuety, queuety_operator, queuety_sidecar" \
 && echo "queuety:x:10001:10001::/app:/sbin/nologin" >> /etc/passwd \
 && echo "queuety:x:10001:" >> /etc/group
WORKDIR /app
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
CMD ["queuety", "--help"]

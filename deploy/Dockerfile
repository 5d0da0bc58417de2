# From the repository's root: docker build -f deploy/Dockerfile -t tokenweir .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY proxy proxy
RUN python -m venv /opt/tokenweir && /opt/tokenweir/bin/pip install --no-cache-dir '.[aws,google,azure,postgres,otel]'

FROM ${BASE}
# The two folders that the proxy writes: a new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/tokenweir tokenweir \
 && install -d -o 10001 -g 10001 /var/lib/tokenweir /var/cache/tokenweir
COPY --from=build /opt/tokenweir /opt/tokenweir
ENV PATH=/opt/tokenweir/bin:$PATH HF_HOME=/var/cache/tokenweir PYTHONUNBUFFERED=1
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /var/lib/tokenweir
EXPOSE 8787
HEALTHCHECK --interval=10s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8788); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["tokenweir"]
CMD ["serve", "--host", "0.0.0.0"]

# Any image whose `python` is 3.11 or newer and has the venv module will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ARG EXTRAS=registry,postgres,msk
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY streamwatch streamwatch
RUN python -m venv /opt/streamwatch \
    && /opt/streamwatch/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
RUN groupadd --gid 10001 streamwatch \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/streamwatch --shell /usr/sbin/nologin streamwatch \
    && install --directory --owner 10001 --group 10001 /var/lib/streamwatch
COPY --from=build /opt/streamwatch /opt/streamwatch
ENV PATH=/opt/streamwatch/bin:/usr/local/bin:/usr/bin:/bin
# By number, so that Kubernetes can see that it is not root.
USER 10001:10001
# The default store is a file in the working directory.
WORKDIR /var/lib/streamwatch
VOLUME /var/lib/streamwatch
EXPOSE 9753
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9753); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["streamwatch"]
CMD ["run", "-c", "/etc/streamwatch/streamwatch.yaml"]

# Stand-ins for the published base images, made of Debian's packages. Each stage is one of them.
FROM debian:trixie-slim AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python-is-python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*
# So that pip trusts what this host trusts, as behind a proxy that intercepts TLS.
COPY authorities.pem /etc/authorities.pem
ENV PIP_CERT=/etc/authorities.pem

FROM debian:trixie-slim AS redis
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*
USER redis

FROM debian:trixie-slim AS postgres
RUN mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && apt-get install -y --no-install-recommends postgresql-17 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o postgres -m 700 /var/lib/postgresql/data
ENV PATH=$PATH:/usr/lib/postgresql/17/bin PGDATA=/var/lib/postgresql/data
COPY start-postgres /usr/local/bin/
STOPSIGNAL SIGINT
ENTRYPOINT ["setpriv", "--reuid=postgres", "--regid=postgres", "--init-groups", "sh", "/usr/local/bin/start-postgres"]

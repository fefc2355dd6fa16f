# The whole team install: `docker compose up`. Settings go in .env; see .env.example.
name: treadle

x-proxies: &proxies
  http_proxy: ${HTTP_PROXY:-}
  https_proxy: ${HTTPS_PROXY:-}
  no_proxy: ${NO_PROXY:-}

x-treadle: &treadle
  build:
    context: .
    args:
      <<: *proxies
      PYTHON_IMAGE: ${PYTHON_IMAGE:-python:3.13-slim}
  restart: unless-stopped
  env_file: # A provider's key and address, and every other TREADLE_ variable, pass through here.
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://treadle@postgres/treadle
    REDIS_URL: redis://redis:6379/0
    TREADLE_HOME: /data
    TREADLE_LOG_LEVEL: ${TREADLE_LOG_LEVEL:-info}
    TREADLE_CA_FILE: ${TREADLE_CA_FILE:+/etc/treadle-ca.pem}

services:
  web:
    <<: *treadle
    # Migrates, makes the secret key, and logs the first admin's link.
    command: [treadle, up, --no-workers, --host, 0.0.0.0]
    ports:
      - ${TREADLE_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - data:/data
      - secrets:/secrets:ro
      - ${TREADLE_CA_FILE:-/dev/null}:/etc/treadle-ca.pem:ro
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          from http.client import HTTPConnection
          page = HTTPConnection("127.0.0.1", 8000)
          page.request("GET", "/readyz")
          assert page.getresponse().status == 200
      interval: 5s
      start_period: 2m

  worker:
    <<: *treadle
    command: [celery, -A, webapp, worker]
    stop_grace_period: 1m # To make checkpoints and hand turns over.
    volumes:
      - data:/data
      - secrets:/secrets:ro
      - ${TREADLE_CA_FILE:-/dev/null}:/etc/treadle-ca.pem:ro
      # This is root on the engine's host. docs/containers.md shows a separate engine.
      - ${TREADLE_ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    depends_on:
      web: {condition: service_healthy}
      sandbox-image: {condition: service_completed_successfully}
    healthcheck:
      # Without -A, which would load all of Treadle each minute and time out on a busy host.
      test: [CMD-SHELL, celery -b "$$REDIS_URL" inspect ping -t 10 -d "celery@$$(uname -n)"]
      interval: 1m
      start_period: 1m

  # Only builds the default image, so that the first task need not wait for it.
  sandbox-image:
    image: treadle-sandbox
    pull_policy: never
    build:
      context: agent_worker/sandbox
      args:
        <<: *proxies
        BASE_IMAGE: ${TREADLE_SANDBOX_BASE_IMAGE:-debian:trixie-slim}
    command: ["true"]
    network_mode: none

  # Makes the database's password, once.
  secrets:
    image: ${POSTGRES_IMAGE:-postgres:17}
    entrypoint:
      - sh
      - -c
      - test -s /secrets/database || head -c 30 /dev/urandom | base64 >/secrets/database
    network_mode: none
    volumes:
      - secrets:/secrets

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: treadle
      POSTGRES_PASSWORD_FILE: /secrets/database
    volumes:
      - database:/var/lib/postgresql/data
      - secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, treadle]
      interval: 3s
      start_period: 1m

  redis:
    image: ${REDIS_IMAGE:-redis:7}
    restart: unless-stopped
    # It holds only wake-ups, so nothing is saved. Only these services can reach it.
    command: [redis-server, --save, "", --protected-mode, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s

volumes:
  data:
  database:
  secrets:

# cp .env.example .env, fill it in, then: docker compose up --build --detach --scale worker=8
name: sipts

x-urls: &urls
  SIPTS_DATABASE_URL: postgresql://sipts:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/sipts
  SIPTS_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-secrets: &secrets
  SIPTS_TOKEN: ${SIPTS_TOKEN:?set it in .env}
  SIPTS_SECRET: ${SIPTS_SECRET:-}

x-sipts: &sipts
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  environment: *urls
  volumes: [kernels:/kernels]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

# The start period covers the first compilation of the kernels.
x-checks: &checks
  interval: 10s
  timeout: 5s
  start_period: 180s

x-alive: &alive
  <<: *checks
  test: [CMD, python, -c, "import os, sys, time; sys.exit(time.time() - os.path.getmtime('alive') > 10)"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    # Each process keeps up to 5 connections, and opens up to 15.
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_USER: sipts
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # Over TCP, as the server that runs during the first set-up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, sipts]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only what can be sent again, so it saves nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *sipts
    command: [sipts, db, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  orchestrator:
    <<: *sipts
    command: [sipts, orchestrator, --health-file, alive]
    healthcheck: *alive

  worker:
    <<: *sipts
    command: [sipts, worker, --concurrency, "${WORKER_CONCURRENCY:-1}", --health-file, alive]
    healthcheck: *alive

  dashboard:
    <<: *sipts
    command: [sipts, dashboard, --host, 0.0.0.0, --port, "8501"]
    environment:
      <<: [*urls, *secrets]
      SIPTS_DATA_ROOTS: ${IMAGE_FOLDER:+/images}
    # IMAGE_FOLDER is a folder of the host's to import from. Without it, the dashboard takes uploads only.
    volumes: [kernels:/kernels, "${IMAGE_FOLDER:-no-images}:/images:ro"]
    ports: ["127.0.0.1:8501:8501"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8501/_stcore/health')"]

  # It needs a published model, so it starts only with --profile service.
  service:
    <<: *sipts
    profiles: [service]
    command: [sipts, serve, "${SERVICE_MODEL:-demo}", --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*urls, *secrets]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/healthz')"]

volumes:
  database:
  kernels:
  no-images:

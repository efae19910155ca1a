# Settings come from .env beside this file. See docs/operations.md.
name: prefixledger

x-server: &server
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgresql://prefixledger@postgres/prefixledger
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    PREFIXLEDGER_HEARTBEAT_FILE: /tmp/heartbeat
    PREFIXLEDGER_SECRET_KEY: ${PREFIXLEDGER_SECRET_KEY:?Set PREFIXLEDGER_SECRET_KEY in .env}
  depends_on:
    prepare:
      condition: service_completed_successfully

x-heartbeat: &heartbeat
  test: [CMD-SHELL, 'find "$$PREFIXLEDGER_HEARTBEAT_FILE" -mmin -2 | grep -q .']
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    command: >-
      postgres -c shared_buffers=1GB -c jit=off -c max_wal_size=4GB -c random_page_cost=1.1
      -c work_mem=32MB
    environment:
      POSTGRES_USER: prefixledger
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefixledger]
      interval: 2s
      start_period: 60s

  prepare:
    <<: *server
    command: [prepare]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *server
    command: [web, --host=0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 30s

  worker:
    <<: *server
    command: [celery, worker]
    healthcheck: *heartbeat

  beat:
    <<: *server
    command: [celery, beat]
    healthcheck: *heartbeat

volumes:
  database:

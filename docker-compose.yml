# Run `npm run setup` once, to write .env, and then `docker compose up -d --build`. See docs/deployment.md.
name: a2a-inbox

x-environment: &environment # These win over .env, which may also serve `npm start` on this machine.
  NODE_ENV: production
  HOST: 0.0.0.0
  PORT: '8080'
  NODE_OPTIONS: ${CONTAINER_NODE_OPTIONS:-}
  REDIS_URL: ${CONTAINER_REDIS_URL:-${REDIS_URL:-redis://redis:6379}}
  INBOX_ARCHIVE_URL: ${CONTAINER_ARCHIVE_URL:-${INBOX_ARCHIVE_URL:-file:///archive}}
  # A service then refuses an address from .env that works only outside a container.
  INBOX_UNDER_COMPOSE: 'true'
  # Every service takes "verify" and "authorize" from the handlers file. Only the workers run its handlers.
  INBOX_HOOKS_FILE: /app/handlers.ts

x-logging: &logging # By default, Docker keeps logs until the disk is full.
  driver: json-file
  options: { max-size: 20m, max-file: '5' }

x-inbox: &inbox
  build: .
  init: true
  logging: *logging
  restart: unless-stopped
  # Up to 5 s for open requests, then up to 12 s for handlers.
  stop_grace_period: 20s
  env_file:
    - path: .env
      required: false
  environment:
    <<: *environment
    # Only the API is given its token.
    INBOX_API_TOKEN: ''
  volumes:
    # A folder of handlers is mounted under the same name as a single file.
    - type: bind
      source: ${HANDLERS_DIR:-${HANDLERS_FILE:-./handlers.ts}}
      target: /app/handlers.ts
      read_only: true
    - type: volume
      source: archive
      target: /archive
  depends_on:
    redis:
      condition: service_healthy
  healthcheck:
    test:
      - CMD
      - node
      - -e
      - "fetch('http://127.0.0.1:' + process.env.PORT + '/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  # Takes agents' pushes. The only public service.
  ingest:
    <<: *inbox
    command: [a2a-inbox, serve, --role, ingest]
    ports:
      - '8080:8080'

  # /v1 and the console, for this machine only.
  api:
    <<: *inbox
    command: [a2a-inbox, serve, --role, api]
    environment: *environment
    ports:
      - '127.0.0.1:8081:8080'

  # Applies pushes and runs your handlers. For more: docker compose up -d --scale worker=3
  worker:
    <<: *inbox
    command: [a2a-inbox, serve, --role, worker, --handlers, /app/handlers.ts]

  # No port is published: only the services above can reach it.
  redis:
    image: redis:8-alpine
    logging: *logging
    restart: unless-stopped
    command:
      - redis-server
      - --dir
      - /data
      - --appendonly
      - 'yes'
      - --appendfsync
      - ${REDIS_APPENDFSYNC:-always}
      - --maxmemory
      - ${REDIS_MAXMEMORY:-1gb}
      - --maxmemory-policy
      - noeviction
    volumes:
      - type: volume
        source: redis-data
        target: /data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 3s
      start_period: 60s

volumes:
  archive:
  redis-data:

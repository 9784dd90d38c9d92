# The full deployment. Set the two secrets in .env first: see docs/running.md.

x-graftwood: &graftwood
  build: .
  init: true
  env_file: .env
  volumes:
    - data:/data

# These win over .env.
x-settings: &settings
  GRAFTWOOD_HOME: /data
  GRAFTWOOD_DATABASE_URL: postgresql+psycopg://graftwood@postgres:5432/graftwood
  GRAFTWOOD_BROKER_URL: redis://redis:6379/0
  # Only the API is given these two.
  GRAFTWOOD_ADMIN_KEY: ""
  GRAFTWOOD_OIDC_CLIENT_SECRET: ""
  # Outside the URL, the password needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}

x-after-migration: &after-migration
  migrate:
    condition: service_completed_successfully
  redis:
    condition: service_healthy

services:
  postgres:
    image: postgres:15
    # Parallel queries share memory, and fail when Docker's default of 64 MB runs out.
    shm_size: 1gb
    restart: unless-stopped
    environment:
      POSTGRES_USER: graftwood
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it makes the database, the image runs a server on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, graftwood]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing to keep: the database holds the jobs, and a lost message is sent again.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *graftwood
    command: [graftwood, migrate]
    environment: *settings
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *graftwood
    command: [graftwood, serve, --host, 0.0.0.0, --port, "8045"]
    restart: unless-stopped
    stop_grace_period: 30s
    volumes:
      - data:/data
      # Log entries wait here for the database, so it must outlive the container.
      - spool:/data/spool
    environment:
      <<: *settings
      GRAFTWOOD_ADMIN_KEY: ${GRAFTWOOD_ADMIN_KEY:?set it in .env}
      GRAFTWOOD_OIDC_CLIENT_SECRET: ${GRAFTWOOD_OIDC_CLIENT_SECRET:-}
    ports:
      - ${PUBLISH_ON:-127.0.0.1:8045}:8045
    depends_on: *after-migration
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen('http://127.0.0.1:8045/readyz')
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *graftwood
    command: [graftwood, worker]
    restart: unless-stopped
    stop_grace_period: 20s
    environment: *settings
    depends_on: *after-migration
    healthcheck:
      test: [CMD, graftwood, worker, --check]
      interval: 30s
      timeout: 15s
      start_period: 60s
    deploy:
      replicas: 2

volumes:
  data:
  postgres:
  spool:

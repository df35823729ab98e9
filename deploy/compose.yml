# NOT BUILT: no Docker engine has run this file. `docker compose config` accepts it.
name: countersign
services:
  countersign:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      DATABASE_URL: postgres://countersign@postgres/countersign
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      COUNTERSIGN_AUDIT_KEY: ${COUNTERSIGN_AUDIT_KEY:?make one with openssl rand -base64 32, and keep it}
      # For Prometheus, at least 16 characters. Without it, /metrics needs an admin's or auditor's key.
      METRICS_TOKEN: ${METRICS_TOKEN:-}
      PUBLIC_URL: ${PUBLIC_URL:-http://localhost:4000}
    ports: ["127.0.0.1:4000:4000"]
    depends_on:
      postgres: { condition: service_healthy }
    # The service takes up to 25 seconds to drain, and Docker's default is 10.
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: countersign
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, countersign]
      interval: 2s
      retries: 30
    volumes: ["data:/var/lib/postgresql"]
    restart: unless-stopped

volumes:
  data:

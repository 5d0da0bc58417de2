# In this folder:
#   ./make-env.sh
#   docker compose up -d --build                  # add --profile demo, before `up`, for sample traffic
name: tokenweir

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}   # rotates, unlike the default; the proxy logs a line for each request

x-tokenweir: &tokenweir
  <<: *confined
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true

services:
  proxy:
    <<: *tokenweir
    command: [serve]
    environment:
      TOKENWEIR_CONFIG: /etc/tokenweir/tokenweir.yaml
      TOKENWEIR_ADMIN_TOKEN: ${TOKENWEIR_ADMIN_TOKEN:?run ./make-env.sh}
      REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-env.sh}@redis:6379/0
      HISTORY_URL: postgresql://tokenweir:${POSTGRES_PASSWORD:-${REDIS_PASSWORD}}@postgres:5432/tokenweir
    env_file:
      - {path: proxy.env, required: false}   # provider and team keys
    ports:
      - ${PROXY_ADDRESS:-127.0.0.1}:8787:8787
      - 127.0.0.1:8788:8788
    volumes:
      - ./proxy:/etc/tokenweir:ro   # the folder: a mounted file goes stale when an editor replaces it
      - spool:/var/lib/tokenweir
      - tokenizers:/var/cache/tokenweir
    stop_grace_period: 150s   # above listen.drain_seconds
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_started}   # the proxy serves without it, but should stop before it

  redis:
    <<: *confined
    image: redis:7.2-alpine
    user: redis
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["ledger:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      start_period: 60s

  postgres:
    <<: *confined
    image: postgres:17-alpine
    user: postgres
    environment:
      POSTGRES_USER: tokenweir
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-${REDIS_PASSWORD}}   # an older .env has none of its own
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256mb   # for parallel queries
    volumes: ["history:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username tokenweir
      interval: 5s
      start_period: 60s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tokenweir-cost.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  # The demo has its own proxy, Redis database and history, so no made-up spend enters the real ones.
  demo-proxy:
    <<: *tokenweir
    profiles: [demo]
    command: [serve]
    working_dir: /tmp   # for its history
    environment:
      TOKENWEIR_CONFIG: /etc/tokenweir/demo.yaml
      TOKENWEIR_ADMIN_TOKEN: ${TOKENWEIR_ADMIN_TOKEN}
      REDIS_URL: redis://:${REDIS_PASSWORD}@redis:6379/1
      DEMO_KEY: ${DEMO_KEY:?run ./make-env.sh}
    ports: ["127.0.0.1:8789:8788"]
    volumes: ["./proxy:/etc/tokenweir:ro"]
    depends_on:
      redis: {condition: service_healthy}
      demo-provider: {condition: service_started}

  demo-provider:
    <<: *tokenweir
    profiles: [demo]
    entrypoint: [python, -m, tokenweir.demo.provider]
    command: [--host, 0.0.0.0, --port, "9000"]
    healthcheck: {disable: true}

  demo-traffic:
    <<: *tokenweir
    profiles: [demo]
    entrypoint: [python, -m, tokenweir.demo.traffic]
    command: [--url, "http://demo-proxy:8787"]
    environment:
      TOKENWEIR_DEMO_KEYS: search-${DEMO_KEY},support-${DEMO_KEY},research-${DEMO_KEY}
    healthcheck: {disable: true}
    depends_on:
      demo-proxy: {condition: service_healthy}

volumes:
  ledger:
  history:
  spool:
  tokenizers:
  prometheus:
  grafana:

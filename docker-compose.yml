# Run `sh ops/secrets.sh` once, then `docker compose up --detach --wait`. See docs/deployment.md.
name: corater

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # rotated, unlike the default

x-corater: &corater
  <<: *service
  image: corater
  pull_policy: never  # the coordinator's service builds it
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 60s

x-checked: &checked
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-worker-checked: &worker-checked
  <<: *checked
  interval: 30s  # each check starts a Python process

x-redis-url: &redis-url redis://default:${REDIS_PASSWORD:?run sh ops/secrets.sh}@redis:6379/0

x-worker: &worker
  <<: *corater
  environment:
    CORATER_REDIS_URL: *redis-url
  networks: [queues]
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    <<: *service
    image: valkey/valkey:9.1-alpine
    command:
      - valkey-server
      - /etc/redis/redis.conf
      - --requirepass
      - ${REDIS_PASSWORD:?run sh ops/secrets.sh}
    environment:
      VALKEYCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - ./ops/redis.conf:/etc/redis/redis.conf:ro
      - valkey:/data
    networks: [queues]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    healthcheck:
      <<: *checked
      test: [CMD, valkey-cli, -e, -p, "6379", ping]

  postgres:
    <<: *service
    image: postgres:15-alpine
    environment:
      POSTGRES_DB: corater
      POSTGRES_USER: corater
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run sh ops/secrets.sh}
    volumes: ["ledger:/var/lib/postgresql/data"]
    networks: [ledger]
    shm_size: 256mb
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, corater]

  coordinator:
    <<: *corater
    build:
      context: .
      dockerfile: ops/Dockerfile
      args:
        PROFILES: ${COMPOSE_PROFILES:-}
        ENCODER: ${ENCODER:-distilbert/distilroberta-base}
    pull_policy: build  # at every `up`, so that an upgrade never runs the old image
    command: [corater, serve, --state-dir, /var/lib/corater, --host, 0.0.0.0, --port, "8000"]
    environment:
      CORATER_REDIS_URL: *redis-url
      CORATER_DATABASE_URL: postgresql://corater:${POSTGRES_PASSWORD}@postgres:5432/corater
      CORATER_ADMIN_KEY: ${CORATER_ADMIN_KEY:?run sh ops/secrets.sh}
      CORATER_MONITOR_KEY: ${CORATER_MONITOR_KEY:?run sh ops/secrets.sh}
      CORATER_AUDIT_RATE: ${CORATER_AUDIT_RATE:-}
      CORATER_RETENTION_DAYS: ${CORATER_RETENTION_DAYS:-}
    volumes: ["state:/var/lib/corater"]
    networks: [queues, ledger, monitoring]
    ports: ["127.0.0.1:${CORATER_PORT:-8000}:8000"]
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1", 8000); c.request("GET", "/readyz"); exit(c.getresponse().status != 200)

  parse:
    <<: *worker
    command: [corater, worker, parse, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, parse, --check]}

  discourse:
    <<: *worker
    command: [corater, worker, discourse, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, discourse, --check]}

  content:
    <<: *worker
    command: [corater, worker, content, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, content, --check]}

  concept:
    <<: *worker
    command: [corater, worker, concept, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, concept, --check]}

  # For neural models. Set COMPOSE_PROFILES=neural in .env, which also adds PyTorch to the image.
  encoder:
    <<: *worker
    profiles: [neural]
    command: [corater, worker, encoder, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, encoder, --check]}

  regression:
    <<: *worker
    command: [corater, worker, regression, --concurrency, "1"]
    healthcheck: {<<: *worker-checked, test: [CMD, corater, worker, regression, --check]}

  # Prometheus takes secrets only from files. This writes them at every `up`, and exits.
  prometheus-secrets:
    <<: *corater
    restart: "no"
    user: "0"  # the owner of a new volume
    command: [python, /etc/corater/write_secrets.py, /run/secrets]
    environment:
      CORATER_MONITOR_KEY: ${CORATER_MONITOR_KEY}
      PROMETHEUS_PASSWORD: ${PROMETHEUS_PASSWORD:?run sh ops/secrets.sh}
    working_dir: /
    volumes:
      - ./ops/prometheus/write_secrets.py:/etc/corater/write_secrets.py:ro
      - prometheus-secrets:/run/secrets
    network_mode: none

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.4
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.listen-address=0.0.0.0:9090
      - --web.config.file=/run/secrets/web.yml
    volumes:
      - ./ops/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./ops/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus-secrets:/run/secrets:ro
      - prometheus:/prometheus
    networks: [monitoring]
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    depends_on:
      prometheus-secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *checked
      # It must answer, and ask for a login. A password here would show in the list of processes.
      test: [CMD, sh, -c, "promtool query instant http://127.0.0.1:9090 up 2>&1 | grep -qw 401"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run sh ops/secrets.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/quality.json
      PROMETHEUS_PASSWORD: ${PROMETHEUS_PASSWORD}
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

networks:
  queues:
  ledger:
    internal: true
  monitoring:

volumes:
  valkey:
  ledger:
  state:
  prometheus:
  prometheus-secrets:
  grafana:

# Riskline, PostgreSQL, Prometheus and Grafana on one host. docs/operations.md has the steps.
name: riskline

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  riskline:
    <<: *confined
    image: riskline:0.1.0
    pull_policy: never
    build:
      context: ../..
      target: cpu
    init: true
    environment:
      RISKLINE_DATABASE: postgresql://riskline_service@postgres/riskline
      PGSERVICE: riskline
      PGSERVICEFILE: /run/secrets/database-service
    # Any other RISKLINE_* settings.
    env_file:
      - path: riskline.env
        required: false
    secrets: [database-service]
    tmpfs: [/tmp]
    ports:
      - ${PUBLISH_ADDRESS:-127.0.0.1}:50051:50051
      - ${PUBLISH_ADDRESS:-127.0.0.1}:8080:8080
    networks: [default, store]
    # Calls in progress get 20 seconds, and workers 5 more.
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-admin-password
      POSTGRES_INITDB_ARGS: --data-checksums
    secrets: [postgres-admin-password, database-password]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./create-database.sql:/docker-entrypoint-initdb.d/create-database.sql:ro
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256mb
    networks: [store]
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, which the image's first-start server does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 5s
      start_period: 60s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - prometheus:/prometheus
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - ../prometheus/targets/cpu.yml:/etc/prometheus/targets.yml:ro
    # It has no login, so PUBLISH_ADDRESS does not move it.
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-admin-password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/service.json
    secrets: [grafana-admin-password]
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    tmpfs: [/tmp]
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]

networks:
  store:
    internal: true

volumes:
  postgres:
  prometheus:
  grafana:

secrets:
  postgres-admin-password:
    file: secrets/postgres-admin-password
  database-password:
    file: secrets/database-password
  database-service:
    file: secrets/database-service
  grafana-admin-password:
    file: secrets/grafana-admin-password

# Moorage on one machine, scheduling the cluster of your kubeconfig. See docs/operations.md.
name: moorage

x-moorage: &moorage
  image: moorage
  pull_policy: never
  # Only its owner can read a kubeconfig.
  user: ${MOORAGE_USER:-65532}
  environment:
    MOORAGE_BUS: kafka://kafka:19092
    MOORAGE_CONFIG: /etc/moorage/moorage.yaml
    MOORAGE_KUBECONFIG: /etc/moorage/kubeconfig
    MOORAGE_LISTEN: 0.0.0.0:9090
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
  volumes:
    - ./moorage.yaml:/etc/moorage/moorage.yaml:ro
    - type: bind
      source: ${KUBECONFIG:?name one file, whose server a container can reach}
      target: /etc/moorage/kubeconfig
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9090/readyz')"]
    interval: 10s
    timeout: 10s
    start_period: 1m
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

# There is no webhook, because the API server could not call it here.
services:
  watcher:
    <<: *moorage
    # The others use the image that this builds.
    build: {context: .., dockerfile: compose/Dockerfile}
    command: [run, watcher]
  queue-manager:
    <<: *moorage
    command: [run, queue-manager]
  flavor-assigner:
    <<: *moorage
    command: [run, flavor-assigner]
  scorer:
    <<: *moorage
    command: [run, scorer]
    deploy: {replicas: 2}
  binder:
    <<: *moorage
    command: [run, binder]
  auditor:
    <<: *moorage
    command: [run, auditor]
  accountant:
    <<: *moorage
    command: [run, accountant]
  console:
    <<: *moorage
    command: [run, console]
    ports: [127.0.0.1:8090:8090]

  kafka:
    image: apache/kafka:4.3.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: SERVICES://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: SERVICES://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: SERVICES:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    ports: [127.0.0.1:16686:16686]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../k8s/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

volumes:
  kafka:
  prometheus:

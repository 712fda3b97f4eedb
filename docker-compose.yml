# Apache Kafka, two workers and a replay of the generated shop. See docs/deploy.md.
name: forebay

x-forebay: &forebay
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    FOREBAY_BROKER: kafka:19092
    FOREBAY_CONFIG: /etc/forebay/forebay.toml

x-worker: &worker
  <<: *forebay
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    kafka: {condition: service_healthy}
    tokens: {condition: service_completed_successfully}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8080/readyz", timeout=4)
    interval: 5s
    timeout: 5s
    retries: 6
    # The first start compiles the kernels, and every start restores the model.
    start_period: 5m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:19092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 6
      start_period: 1m

  # Workers that listen beyond loopback need tokens. This draws them once, into a volume.
  tokens:
    <<: *forebay
    volumes: ["settings:/etc/forebay"]
    entrypoint: [python, -c]
    command:
      - |
        import os, pathlib, secrets
        os.umask(0o077)
        settings = pathlib.Path(os.environ["FOREBAY_CONFIG"])
        if not settings.exists():
            names = ["admin_token", "storefront_token"]
            settings.write_text("".join(f'{name} = "{secrets.token_hex(24)}"\n' for name in names))

  worker-1:
    <<: *worker
    command: >-
      worker --data-dir /var/lib/forebay/data
      --web-host 0.0.0.0 --web-port 8080 --web-url http://worker-1:8080
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["worker-1:/var/lib/forebay", "settings:/etc/forebay:ro"]

  worker-2:
    <<: *worker
    command: >-
      worker --data-dir /var/lib/forebay/data
      --web-host 0.0.0.0 --web-port 8080 --web-url http://worker-2:8080
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["worker-2:/var/lib/forebay", "settings:/etc/forebay:ro"]

  replay:
    <<: *forebay
    command: replay generated-shop
    volumes: ["settings:/etc/forebay:ro"]
    depends_on:
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}

volumes:
  kafka:
  settings:
  worker-1:
  worker-2:

# Mosquitto, a learner, a grid-world actor and the dashboard. See docs/broker.md.
name: stream-q

x-stream-q: &stream-q
  build:
    context: .
    dockerfile: deploy/Dockerfile
  environment:
    STREAM_Q_BROKER: mqtt://mosquitto:1883
    STREAM_Q_DATA: /data
    TZ: ${TZ:-UTC}

services:
  mosquitto:
    image: eclipse-mosquitto:2.1.2-alpine
    command: [mosquitto, -c, /etc/mosquitto.conf]
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./deploy/mosquitto.conf:/etc/mosquitto.conf:ro
      - broker:/mosquitto/data
    healthcheck:
      test: [CMD, mosquitto_sub, -p, "1883", -t, $$SYS/broker/version, -C, "1", -W, "3"]
      interval: 5s
      retries: 12

  learner:
    <<: *stream-q
    command: [stream-q, serve, --config, /etc/stream-q.toml]
    restart: unless-stopped
    stop_grace_period: 1m
    volumes: [data:/data, ./deploy/stream-q.toml:/etc/stream-q.toml:ro]
    depends_on:
      mosquitto: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, "stream-q doctor | grep -q '^ok  *learner'"]
      interval: 15s
      timeout: 15s
      retries: 8

  simulator:
    <<: *stream-q
    command: [stream-q, simulate]
    depends_on:
      learner: {condition: service_healthy}

  dashboard:
    <<: *stream-q
    command: [stream-q, dashboard, --host, 0.0.0.0, --port, "8080", --token-file, /secrets/token]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    # Not read-only: a reader of SQLite's write-ahead log shares its index file.
    volumes: [data:/data, secrets:/secrets]
    depends_on:
      learner: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/')"]
      interval: 15s

volumes:
  broker:
  data:
  secrets:

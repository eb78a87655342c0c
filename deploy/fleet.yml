# Three RabbitMQ nodes, Mosquitto with its bridge, two workers and a dashboard. See docs/fleet.md.
#
#   export FLEET_PASSWORD=$(openssl rand -hex 16) FLEET_COOKIE=$(openssl rand -hex 16)  # keep both
#   docker compose -f deploy/fleet.yml up --build
name: stream-q-fleet

x-rabbit: &rabbit
  image: rabbitmq:4.2
  restart: unless-stopped
  environment:
    FLEET_PASSWORD: ${FLEET_PASSWORD:?choose a long random one}
    RABBITMQ_ERLANG_COOKIE: ${FLEET_COOKIE:?choose a long random one}
    # With the default of a minute, the partitions of a node that has died wait for as long.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: -rabbit stream_sac_disconnected_timeout 5000
  configs:
    - {source: rabbitmq, target: /etc/rabbitmq/conf.d/20-fleet.conf}
    - {source: plugins, target: /etc/rabbitmq/enabled_plugins}
  healthcheck:
    test: [CMD, gosu, rabbitmq, rabbitmqctl, await_online_nodes, "3", --timeout, "5"]
    interval: 10s
    retries: 18

x-stream-q: &stream-q
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  environment:
    STREAM_Q_FLEET: rabbitmq-stream://rabbit1,rabbit2,rabbit3
    STREAM_Q_FLEET_USERNAME: fleet
    STREAM_Q_FLEET_PASSWORD: ${FLEET_PASSWORD}
    STREAM_Q_BROKER: mqtt://mosquitto:1883
    STREAM_Q_DATA: /data
  depends_on:
    init: {condition: service_completed_successfully}

services:
  rabbit1: {<<: *rabbit, hostname: rabbit1, volumes: ["rabbit1:/var/lib/rabbitmq"]}
  rabbit2: {<<: *rabbit, hostname: rabbit2, volumes: ["rabbit2:/var/lib/rabbitmq"]}
  rabbit3: {<<: *rabbit, hostname: rabbit3, volumes: ["rabbit3:/var/lib/rabbitmq"]}

  mosquitto:
    image: eclipse-mosquitto:2.1.2-alpine
    command: [mosquitto, -c, /etc/mosquitto.conf]
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["./mosquitto.conf:/etc/mosquitto.conf:ro", "broker:/mosquitto/data"]

  # It waits for all three nodes, since a stream has a replica only on those that are there.
  init:
    <<: *stream-q
    command: [stream-q, fleet, init, --partitions, "8", --actions, "4"]
    restart: on-failure
    depends_on:
      rabbit1: {condition: service_healthy}
      rabbit2: {condition: service_healthy}
      rabbit3: {condition: service_healthy}

  bridge:
    <<: *stream-q
    command: [stream-q, fleet, bridge]
    volumes: ["spool:/data"]

  # A worker's folder is a cache, so it needs no volume.
  worker:
    <<: *stream-q
    command: [stream-q, fleet, work]
    deploy: {replicas: 2}

  follower:
    <<: *stream-q
    command: [stream-q, fleet, follow]
    volumes: ["copy:/data"]

  dashboard:
    <<: *stream-q
    command: [stream-q, dashboard, --host, 0.0.0.0, --port, "8080", --token-file, /secrets/token]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["copy:/data", "secrets:/secrets"]

configs:
  rabbitmq: {file: ./rabbitmq.conf}
  plugins: {file: ./rabbitmq-plugins}

volumes: {rabbit1: , rabbit2: , rabbit3: , broker: , spool: , copy: , secrets: }

# taskloom beside a Synapse of its own, on loopback. docs/deploying.md has the steps.
name: taskloom

x-synapse: &synapse
  image: matrixdotorg/synapse:v1.163.2
  environment:
    SYNAPSE_CONFIG_PATH: /config/homeserver.yaml
    SYNAPSE_SERVER_NAME: localhost
    SYNAPSE_REPORT_STATS: "no"
  volumes:
    - ./homeserver.yaml:/config/homeserver.yaml:ro
    - synapse:/data
  secrets: [shared-secret]

x-taskloom: &taskloom
  image: taskloom
  build:
    context: ../..
    dockerfile: Containerfile
  # Model keys, and whatever password_env, token_env and secret_env name.
  env_file:
    - path: taskloom.env
      required: false
  volumes:
    - taskloom:/var/lib/taskloom
  depends_on:
    synapse:
      condition: service_healthy

services:
  # Makes Synapse's signing key, once.
  synapse-keys:
    <<: *synapse
    command: generate

  synapse:
    <<: *synapse
    ports: ["127.0.0.1:8008:8008"]
    restart: unless-stopped
    depends_on:
      synapse-keys:
        condition: service_completed_successfully

  # For `init`. The daemon's own container lacks the shared secret, so its agents can't read that.
  setup:
    <<: *taskloom
    profiles: [setup]
    secrets: [shared-secret]

  taskloom:
    <<: *taskloom
    restart: on-failure
    # Keep this above limits.stop_grace plus 5 s.
    stop_grace_period: 30s

secrets:
  shared-secret:
    file: shared-secret

volumes:
  synapse:
  taskloom:

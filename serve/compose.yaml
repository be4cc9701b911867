# From the repository's root:
#   dipst export -o models/inpaint
#   docker compose -f serve/compose.yaml up
# The server has no authentication, so its ports are published on 127.0.0.1 only.
services:
  inpaint: &server
    build:
      context: .
      args: [TF_SERVING_VERSION]  # from the environment, or else the Dockerfile's default
    platform: linux/amd64  # the only one that TF Serving's image has
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    volumes: ["../models:/models:ro"]

  # For tiles of one size only, since mixed sizes fail a batch:
  #   docker compose -f serve/compose.yaml --profile batching up tiles
  tiles:
    <<: *server
    profiles: [batching]
    ports: ["127.0.0.1:8510:8500", "127.0.0.1:8511:8501"]
    command: ["--enable_batching=true", "--batching_parameters_file=/config/batching.config"]

# Restoring with a trained generator: --method gan. Keys: docs/configuration.md.
version: 1
method: gan
seed: 0
model: null  # the shipped weights
precision: auto
context: 128

server: null  # HOST:PORT, to use a served model instead
server_model: inpaint
server_version: null  # the newest
server_timeout: 120
server_tls: null
server_requests: 4

# The default, blended with the trained generator's fills: --method hybrid. Keys: docs/configuration.md.
version: 1
base: dipst.yaml
method: hybrid
thin_depth: 8
steps: 0

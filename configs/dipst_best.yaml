# DIP-ST with more estimates, and more and smaller steps. Keys: docs/configuration.md.
version: 1
base: dipst.yaml
patch_radii: [3, 2, 4]
samples: 10
steps: 30
learning_rate: 0.005

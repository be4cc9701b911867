# DIP-ST in the losses, starting from the default's fill: --method dipst. Keys: docs/configuration.md.
version: 1
base: synthesis.yaml
method: dipst
scope: losses
precision: auto

thin_depth: 0
margin: 16
samples: 6

widths: [8, 16]
skip_channels: 8
steps: 13
learning_rate: 0.008

fidelity_weight: 1.2
feature_weight: 1000.0
tv_weight: 0.1
style_weight: 0.4
style_image_weight: 2.0

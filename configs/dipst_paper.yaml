# DIP-ST as in Morotti et al. (2024): the whole frame, from noise. Keys: docs/configuration.md.
version: 1
method: dipst
scope: frame
seed: 0
precision: auto
max_megapixels: 1.5

widths: [16, 32, 64, 128, 128]
skip_channels: 16
noise_channels: 32
steps: 3000
learning_rate: 0.01

tv_weight: 1.0      # the paper's lambda
style_weight: 0.01  # the paper's beta; --method dip sets it to 0

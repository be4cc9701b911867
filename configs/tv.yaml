# Total-variation inpainting by Chambolle and Pock's iteration. Keys: docs/configuration.md.
version: 1
method: tv
seed: 0
steps: 100

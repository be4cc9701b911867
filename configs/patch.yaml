# PatchMatch. Keys: docs/configuration.md.
version: 1
method: patch
seed: 0
patch_radius: 3
context: 256

# The default: kriging and texture synthesis from the painting alone. Keys: docs/configuration.md.
version: 1
method: synthesis
seed: 0

thin_depth: 8
patch_radii: [3]
context: 128
stroke_strength: 0.85

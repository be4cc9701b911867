"""Image formats, colour, morphology and tiling. Nothing here imports TensorFlow."""

# A little quicker than the default, with softer edges in wide losses. Keys: docs/configuration.md.
version: 1
method: synthesis
patch_radii: []

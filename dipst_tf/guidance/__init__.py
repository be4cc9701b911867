"""Guides and sketches, which show what was lost. Both become a guidance map for the fill."""

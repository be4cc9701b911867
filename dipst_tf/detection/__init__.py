"""Damage detection: automatic, from scribbles, or from seed marks."""

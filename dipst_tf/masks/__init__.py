"""Mask parsing and label maps: the one package that knows what a mask means."""

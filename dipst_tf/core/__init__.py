"""Errors, progress, atomic writes, settings and the TensorFlow runtime."""

"""Trains the detector: a simulator of damage on intact paintings, and the training loop."""

"""A module for each kind of image file."""

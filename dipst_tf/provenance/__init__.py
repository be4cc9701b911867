"""The record that stores a treatment beside its result, and the migrations of older formats."""

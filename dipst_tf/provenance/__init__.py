"""The record of a fill: its inputs, options and earlier passes, and the migrations of older formats."""

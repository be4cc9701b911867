"""The inpainting methods. `registry` lists them, and `dispatch` runs one on a scan of any size."""

"""A treatment as one editable document, its steps, and the renderer that makes its picture.

The order is fixed, as in darktable's pixel pipeline: scan, fills, craquelure, presentation.
"""

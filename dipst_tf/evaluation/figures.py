"""Renders figures of results."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dipst_tf.imaging.colour import convert_to_srgb
from dipst_tf.imaging.image_data import ImageData

_PANEL_SIZE = 512  # pixels
_CAPTION_HEIGHT = 26  # pixels
_GAP = 4  # pixels


def render_panel(pixels: np.ndarray, hole_mask: np.ndarray | None = None) -> Image.Image:
    """Return `pixels` (H, W, C) at no more than the panel size, in magenta where `hole_mask` (H, W) is True."""
    rgb = np.array(convert_to_srgb(ImageData(np.atleast_3d(pixels), "panel")))
    if hole_mask is not None:
        rgb[hole_mask] = (255, 0, 255)
    image = Image.fromarray(rgb)
    image.thumbnail((_PANEL_SIZE, _PANEL_SIZE), Image.Resampling.LANCZOS)
    return image


def render_grid(rows: Sequence[Mapping[str, Image.Image]]) -> ImageData:
    """Lay out rows of panels, each under its caption."""
    width = max(image.width for row in rows for image in row.values()) + _GAP
    heights = [max(image.height for image in row.values()) + _CAPTION_HEIGHT for row in rows]
    grid = Image.new("RGB", (width * max(map(len, rows)) - _GAP, sum(heights)), "white")
    draw, font = ImageDraw.Draw(grid), ImageFont.load_default(16)
    for row_index, row in enumerate(rows):
        top = sum(heights[:row_index])
        for column, (caption, image) in enumerate(row.items()):
            draw.text((column * width + _GAP, top + _GAP), caption, "black", font)
            grid.paste(image, (column * width, top + _CAPTION_HEIGHT))
    return ImageData(np.array(grid), "comparison")


def render_distance_table(names: Sequence[str], distances: np.ndarray) -> ImageData:
    """Draw the square matrix `distances` as a labelled heat map."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    size = 3 + 0.6 * len(names)
    canvas = FigureCanvasAgg(Figure((size, size), dpi=120, layout="constrained"))
    axes = canvas.figure.subplots()
    axes.imshow(distances, cmap="Blues", norm=PowerNorm(0.5))
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_title("Style distance")
    for (row, column), distance in np.ndenumerate(distances):
        text_colour = "white" if distance > 0.4 * distances.max() else "black"
        axes.text(column, row, f"{distance:.2f}", ha="center", va="center", color=text_colour)
    canvas.draw()
    return ImageData(np.array(canvas.buffer_rgba())[..., :3], "table")

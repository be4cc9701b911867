"""Draws the README's and docs/treatment.md's images from the examples: python examples/illustrate.py"""

from pathlib import Path

import numpy as np
from PIL import Image

import dipst_tf
from dipst_tf.evaluation.figures import render_grid, render_panel

HERE = Path(__file__).parent


def draw_figure(name: str, panels: dict[str, Image.Image]) -> None:
    render_grid([panels]).to_image().save(HERE.parent / "docs" / f"{name}.jpg", quality=88)


cat = Image.open(HERE / "cracked.png")
draw_figure("before_after", {"The scan": cat, "Restored, with no mask": dipst_tf.restore(cat, detect=True).image})

cup, hole_mask = (np.array(Image.open(HERE / name)) for name in ("damaged.png", "mask.png"))
detected_mask = dipst_tf.detect(cup).mask
draw_figure(
    "marking",
    {
        "The scan": render_panel(cup),
        "Marked unaided": render_panel(cup, detected_mask),
        "The right marks": render_panel(cup, hole_mask),
    },
)

guide = Image.open(HERE / "guide.png")
imitative, hatched = (
    dipst_tf.restore(cup, hole_mask, guide=guide, retouch=manner).image for manner in (None, "tratteggio")
)
draw_figure(
    "inpainting",
    {
        "An old photograph": guide.resize((489, 384)),
        "Imitative inpainting": imitative,
        "Tratteggio, close up": hatched.resize(hatched.size, box=(150, 70, 342, 214)),
    },
)

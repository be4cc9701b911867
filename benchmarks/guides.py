"""Scores fills from photographs, contours, infrared and line drawings against unguided ones. Images go to OUT.

A fill already in OUT is scored and not made again, so a stopped run resumes. Its time comes from its record.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.evaluation import score
from dipst_tf.evaluation.comparison import find_cases
from dipst_tf.provenance.reading import read_record
from dipst_tf.provenance.record import get_record_path

# The painting, its evidence, and the top, left, bottom and right of losses that cut across its figures.
REAL = {
    "death": (
        "infrared/death_visible",
        "guide",
        "infrared/death_infrared",
        [(560, 760, 700, 900), (760, 640, 880, 800)],
    ),
    "soldier": (
        "infrared/soldier_visible",
        "guide",
        "infrared/soldier_infrared",
        [(330, 350, 450, 470), (560, 230, 680, 350)],
    ),
    "mural_1": (
        "drawings/mural_1",
        "sketch",
        "drawings/mural_1_lines",
        [(300, 500, 400, 580), (470, 380, 570, 480)],
    ),
    "mural_2": (
        "drawings/mural_2",
        "sketch",
        "drawings/mural_2_lines",
        [(200, 380, 300, 480), (480, 300, 580, 400)],
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--config", default="synthesis.yaml")
arguments = parser.parse_args()
guides = arguments.data / "guides"
process.configure_process()


def measure_fill(name: str, truth: np.ndarray, hole_mask: np.ndarray, **evidence: Path) -> list[float]:
    path = arguments.out / f"{name}.png"
    if not path.exists():
        dipst_tf.restore(truth * ~hole_mask[..., None], hole_mask, config=arguments.config, **evidence).save(path)
    scores = score(path, truth, hole_mask)
    return [scores["psnr"], scores["lpips"], scores["detail"], read_record(get_record_path(path)).seconds]


def measure_outline_contrast() -> float:
    """Return the contrast of the painted outline in the middle third of its loss, over that of the truth."""
    scan, mask, sketch, truth = (
        arguments.data / "real" / "sketches" / f"outline{name}.png" for name in ("", "_mask", "_sketch", "_truth")
    )
    result = dipst_tf.restore(scan, mask, holes="white", sketch=sketch, config=arguments.config)
    result.save(arguments.out / "outline.png", force=True)
    distance = ndimage.distance_transform_edt(np.array(Image.open(sketch))[..., 3] < 128)
    columns = np.flatnonzero(result.lost.any(axis=0))
    is_middle = np.isin(np.arange(distance.shape[1]), np.array_split(columns, 3)[1])
    line_mask, side_mask = is_middle & (distance < 2), is_middle & (distance > 9) & (distance < 14)
    actual, true = (
        image[side_mask].mean() - image[line_mask].mean()
        for image in (result.pixels, np.array(Image.open(truth).convert("RGB")))
    )
    return actual / true


dipst_tf.restore(
    np.zeros((32, 32, 3)), np.eye(32, dtype=bool), config=arguments.config
)  # so that loading is not timed
rows: dict[str, list[list[float]]] = {"Unguided": [], "Photographs": [], "Contours": []}
for case, (painting, mask) in find_cases(arguments.data / "cases").items():
    photograph = guides / "photographs" / f"{case}.jpg"
    if photograph.exists():
        truth, hole_mask = (
            np.array(Image.open(painting).convert("RGB")),
            np.array(Image.open(mask).convert("L")) > 127,
        )
        for row, guidance in zip(
            rows, ({}, {"guide": photograph}, {"sketch": guides / "contours" / f"{case}.png"}), strict=True
        ):
            rows[row].append(measure_fill(f"{case}_{row.lower()}", truth, hole_mask, **guidance))
for case, (painting, role, guidance, boxes) in REAL.items():
    truth = np.array(Image.open(guides / f"{painting}.jpg"))
    hole_mask = np.zeros(truth.shape[:2], bool)
    for top, left, bottom, right in boxes:
        hole_mask[top:bottom, left:right] = True
    rows[f"{case}, unguided"] = [measure_fill(f"{case}_unguided", truth, hole_mask)]
    rows[f"{case}, --{role}"] = [
        measure_fill(f"{case}_{role}", truth, hole_mask, **{role: guides / f"{guidance}.jpg"})
    ]
print_table(
    ["", "PSNR", "LPIPS", "Detail", "Seconds"],
    (
        [name, *map(format, np.mean(values, axis=0), (".2f", ".3f", ".2f", ".1f"), strict=True)]
        for name, values in rows.items()
    ),
)
print(f"The outline has {measure_outline_contrast():.2f} of its true contrast in mid-loss.")

"""Scores the methods, the default's parts and its map of disagreement.

A fill already in OUT is scored and not made again, so a stopped run resumes.
"""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from resnet import compute_resnet_distance
from scipy.stats import spearmanr

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.evaluation import read_painting, score
from dipst_tf.evaluation.comparison import find_cases
from dipst_tf.exports.uncertainty import compute_uncertainty_map
from dipst_tf.imaging.colour import Encoding, to_rgb
from dipst_tf.masks.parsing import read_mask

RECIPES = {
    "draft": {"base": "dipst_draft.yaml"},
    "default": {},
    "dipst": {"method": "dipst"},
    "best": {"base": "dipst_best.yaml"},
    "hybrid": {"method": "hybrid"},
    "hybrid_best": {"method": "hybrid", "base": "dipst_best.yaml"},
    "gan": {"method": "gan"},
    "patch": {"method": "patch"},
    "tv": {"method": "tv"},
    "no_strokes": {"stroke_strength": 0},
    "seed_1": {"seed": 1},
    "seed_2": {"seed": 2},
}
KINDS = {
    "blocks": ["van_marcke_cow", "friedrich_wanderer", "corot_interrupted_reading"],
    "strokes": ["michelangelo_creation_of_adam", "turner_venice", "renoir_two_sisters"],
    "flakes": ["vangogh_dr_gachet", "rembrandt_anatomy_lesson", "brueghel_bouquet"],
    "cracks": ["cezanne_sainte_victoire", "seurat_grande_jatte", "renoir_fruits_of_the_midi"],
}
SCORES = ["psnr", "ssim", "lpips", "resnet", "detail"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument(
    "--study", action="append", choices=["methods", "best", "parts", "variants", "paper"], help="default: all"
)
arguments = parser.parse_args()
process.configure_process()


def iterate_cases(directory: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for case, (painting, mask) in find_cases(arguments.data / directory).items():
        truth = read_painting(painting, "painting", 512)
        yield case, truth.pixels, read_mask(mask, truth)


def fill_cached(recipe: str, case: str, truth: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    damaged = truth * ~hole_mask[..., None]
    if recipe == "published":
        reference = Image.open(arguments.data / "paper" / "published" / f"{case}_dipst.png")
        return np.where(hole_mask[..., None], reference, truth)
    if recipe == "telea":
        return cv2.inpaint(damaged, hole_mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
    path = arguments.out / recipe / f"{case}.png"
    if not path.exists():
        dipst_tf.restore(damaged, hole_mask, overrides=RECIPES[recipe]).save(path)
    return np.array(Image.open(path))


@functools.cache
def measure_fills(recipe: str, directory: str) -> dict[str, dict[str, float]]:
    figures = {}
    for case, truth, hole_mask in iterate_cases(directory):
        pixels = fill_cached(recipe, case, truth, hole_mask)
        resnet = compute_resnet_distance(to_rgb(pixels), to_rgb(truth), hole_mask)
        figures[case] = score(pixels, truth, hole_mask) | {"resnet": resnet}
    return figures


def print_scores(*recipes: str) -> None:
    rows = {}
    for recipe in recipes:
        figures = measure_fills(recipe, "cases")
        rows[recipe] = [
            *(np.mean([item[key] for item in figures.values()]) for key in SCORES),
            *(
                np.mean([figures[case][key] for case in kind])
                for kind in KINDS.values()
                for key in ("lpips", "psnr")
            ),
        ]
    print_table(
        ["", *SCORES, *(f"{kind} {key}" for kind in KINDS for key in ("lpips", "psnr"))],
        ([name, *(f"{value:.3f}" for value in row)] for name, row in rows.items()),
    )


def compare_methods() -> None:
    print_scores("default", "draft", "dipst", "hybrid", "gan", "patch", "tv", "telea")


def compare_parts() -> None:
    print_scores("default", "seed_1", "seed_2", "no_strokes")


def compare_variants() -> None:
    """The three seeds are what `--variants 3` runs."""
    rows, pooled = [], []
    for case, truth, hole_mask in iterate_cases("cases"):
        fills = [
            fill_cached(recipe, case, truth, hole_mask)[hole_mask] for recipe in ("default", "seed_1", "seed_2")
        ]
        spread = compute_uncertainty_map(fills, hole_mask, Encoding(3, 255))[hole_mask]
        error = np.sqrt(np.square(fills[0] - truth[hole_mask].astype(float)).mean(axis=1))
        pooled.append([spread, error])
        rows.append([case, spread, error])
    rows.append(["all pixels", *np.hstack(pooled)])
    print_table(
        ["", "rank correlation", *(f"error in fifth {n}" for n in range(1, 6))],
        (
            [
                name,
                f"{spearmanr(spread, error).statistic:.2f}",
                *(f"{part.mean():.1f}" for part in np.array_split(error[np.argsort(spread)], 5)),
            ]
            for name, spread, error in rows
        ),
    )


def compare_paper_cases() -> None:
    figures = {recipe: measure_fills(recipe, "paper") for recipe in ("default", "published", "patch", "tv")}
    print_table(
        ["", "", *SCORES],
        (
            [recipe, case, *(f"{item[key]:.3f}" for key in SCORES)]
            for recipe in figures
            for case, item in figures[recipe].items()
        ),
    )


studies = {
    "methods": compare_methods,
    "best": functools.partial(print_scores, "best", "hybrid_best"),
    "parts": compare_parts,
    "variants": compare_variants,
    "paper": compare_paper_cases,
}
for name in arguments.study or studies:
    studies[name]()

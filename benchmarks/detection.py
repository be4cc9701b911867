"""Scores finding damage, and restoring from no mask or a tight one. Images to look at go to OUT.

A fill already in OUT is scored and not made again, so a stopped run resumes.
"""

import argparse
import collections
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from processes import time_dipst, time_interleaved
from real_labels import average_features, compute_detail_power, score_detection
from scipy.ndimage import binary_dilation

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.detection.damage import DEFAULT_SENSITIVITY, build_detector, detect_damage
from dipst_tf.detection.inference import TiledDetector
from dipst_tf.detection.interactive import PixelClassifier
from dipst_tf.evaluation.comparison import find_cases
from dipst_tf.imaging.files import read_image
from dipst_tf.masks.labels import CRACKS, LOSSES
from dipst_tf.masks.parsing import read_mask
from dipst_tf.masks.scribbles import read_scribbles
from dipst_tf.training.detector.head_data import CRAQUELURE, FOLDS, PAINTED_FEATURE
from dipst_tf.training.detector.synthetic import HELD_OUT_PHOTOGRAPHS

Rows = Iterator[tuple[str, list[float]]]


def read_rgb(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def read_white_mask(path: Path) -> np.ndarray:
    return read_rgb(path)[..., 0] > 127


def compute_f1(found: np.ndarray, truth: np.ndarray, counted: np.ndarray | bool = True) -> float:
    return 2 * (found & truth).sum() / ((found & counted).sum() + truth.sum())


def compute_psnr(image: np.ndarray, truth: np.ndarray, mask: np.ndarray | slice = np.s_[:]) -> float:
    return 10 * np.log10(255**2 / np.square(image - truth.astype(float))[mask].mean())


def save_overlay(name: str, path: Path, crack_mask: np.ndarray, loss_mask: np.ndarray) -> None:
    overlay = read_rgb(path)
    overlay[crack_mask] = 255, 0, 0
    overlay[loss_mask] = overlay[loss_mask] // 3 + (0, 170, 0)
    directory = arguments.out / name
    directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(overlay).save(directory / f"{path.stem}.png")


def detect_and_draw(name: str, path: Path, **options) -> np.ndarray:
    found = dipst_tf.detect(path, **options)
    save_overlay(name, path, found.cracks, found.losses)
    return found.mask


def restore_cached(name: str, path: Path, *mask: np.ndarray, **options) -> np.ndarray:
    result = arguments.out / arguments.method / name / f"{path.stem}.png"
    if not result.exists():
        dipst_tf.restore(
            path, *mask, **({} if "craquelure" in options else {"method": arguments.method}), **options
        ).save(result)
    return read_rgb(result)


def iterate_worn_cases() -> Iterator[tuple[Path, np.ndarray]]:
    for case, (painting, _) in find_cases(data / "cases").items():
        yield data / "worn" / "scans" / f"{case}.png", read_rgb(painting)


def measure_real_pictures() -> Rows:
    scores = collections.defaultdict(list)
    for index, fold in enumerate(FOLDS):
        for name in fold:
            path = data / "real" / "pictures" / f"{name}.png"
            detector = TiledDetector(
                read_image(path, "picture"), head_path=arguments.heads / f"{index}.safetensors"
            )
            label_map = detect_damage(build_detector(PixelClassifier(detector)))(DEFAULT_SENSITIVITY)
            save_overlay("real", path, label_map == CRACKS, label_map == LOSSES)
            labels = np.array(Image.open(data / "real" / "labels" / path.name))
            for score, values in score_detection(label_map > 0, labels):
                scores[f"real/, held out: {score.lower()}, %"] += [100.0 * value for value in values]
    yield from scores.items()


def measure_craquelure() -> Rows:
    def compute_detail_powers(path: Path) -> list[np.ndarray]:
        return [compute_detail_power(rgb) for rgb in (read_rgb(path), restore_cached("faded", path, craquelure=1))]

    craquelure_ratios, feature_ratios = [], []
    for path in sorted((data / "real" / "pictures").iterdir()):
        labels = np.array(Image.open(data / "real" / "labels" / path.name))
        before, after = compute_detail_powers(path)
        if (cracked_mask := labels == CRAQUELURE).any():
            craquelure_ratios.append(np.sqrt(after[cracked_mask].sum() / before[cracked_mask].sum()))
        before, after = (average_features(power, labels == PAINTED_FEATURE) for power in (before, after))
        feature_ratios += list(np.sqrt(after / before))
    yield "Detail ratio in real craquelure", craquelure_ratios
    yield "The same in painted features", feature_ratios
    powers = (compute_detail_powers(painting) for painting, _ in find_cases(data / "cases").values())
    yield "The same over sound cases/", [np.sqrt(after.sum() / before.sum()) for before, after in powers]


def measure_detection() -> Rows:
    labels = {scan: read_rgb(data / "worn" / "labels" / scan.name)[..., 0] for scan, _ in iterate_worn_cases()}
    yield (
        "F1 on worn/",
        [compute_f1(detect_and_draw("worn", scan), item == 255, item != 128) for scan, item in labels.items()],
    )
    sound = [painting for painting, _ in find_cases(data / "cases").values()]
    yield "Sound cases/ marked, %", [100 * detect_and_draw("sound", painting).mean() for painting in sound]
    real = {
        f"{name}.png": detect_and_draw("cracks", data / "cracks" / "photographs" / f"{name}.png")
        for name in HELD_OUT_PHOTOGRAPHS
    }
    near = {name: binary_dilation(found) for name, found in real.items()}
    yield (
        "Main lines found, held out",
        [near[name][read_white_mask(data / "cracks" / "main_lines" / name)].mean() for name in real],
    )
    yield "Those photographs marked, %", [100 * found.mean() for found in real.values()]


def measure_teaching() -> Rows:
    taught, unaided = [], []
    for examples in sorted((data / "frescoes" / "examples").iterdir()):
        (scan,), (mask,) = ((data / "frescoes").glob(f"{examples.stem}{end}.*") for end in ("", "_mask"))
        truth = read_mask(mask, read_image(scan, "fresco"), "black")
        taught.append(compute_f1(detect_and_draw("taught", scan, examples=examples), truth))
        unaided.append(compute_f1(detect_and_draw("unaided", scan), truth))
    yield "Taught F1 on frescoes/", taught
    yield "Unaided F1 on frescoes/", unaided


def measure_restoration() -> Rows:
    yield (
        "Gain of --detect on worn/, dB",
        [
            compute_psnr(restore_cached("detect", scan, detect=True), truth) - compute_psnr(read_rgb(scan), truth)
            for scan, truth in iterate_worn_cases()
        ],
    )


def measure_rims() -> Rows:
    costs = []
    for scan, truth in iterate_worn_cases():
        generous, tight = (
            read_white_mask(data / "worn" / directory / scan.name) for directory in ("masks", "tight_masks")
        )
        costs.append(
            compute_psnr(restore_cached("generous", scan, generous), truth, tight)
            - compute_psnr(restore_cached("tight", scan, tight), truth, tight)
        )
    yield "Cost of a tight mask, dB", costs
    costs = []
    for painting, mask in find_cases(data / "cases").values():
        truth, hole_mask = read_rgb(painting), read_white_mask(mask)
        trusted, checked = (
            restore_cached(f"trust_rim_{on}", painting, hole_mask, trust_rim=on) for on in (True, False)
        )
        costs.append(compute_psnr(trusted, truth, hole_mask) - compute_psnr(checked, truth, hole_mask))
    yield "Cost of checking sound rims on cases/, dB", costs


def measure_extension() -> Rows:
    scores = {"Tight masks against generous, F1": [], "The same after --extend": []}
    for scan, _ in iterate_worn_cases():
        generous, tight = (
            read_white_mask(data / "worn" / directory / scan.name) for directory in ("masks", "tight_masks")
        )
        for values, marks in zip(
            scores.values(), (tight, detect_and_draw("extended", scan, extend=tight)), strict=True
        ):
            values.append(compute_f1(marks, generous))
    yield from scores.items()


def measure_speed() -> Rows:
    scan = read_rgb(data / "large" / "caillebotte_chrysanthemums.webp")
    image = read_image(scan[:1000, :1000], "painting")
    rgb_alpha = np.array(Image.open(data / "frescoes" / "examples" / "red_wall.png"))
    scribbles = np.pad(
        rgb_alpha,
        [(0, 1000 - len(rgb_alpha))] * 2 + [(0, 0)],
    )
    classifier, examples = PixelClassifier(TiledDetector(image)), read_scribbles(scribbles, image)
    calls = {
        "Detection": lambda: dipst_tf.detect(scan),
        "Fading craquelure": lambda: dipst_tf.restore(scan, craquelure=1),
        "learn": lambda: classifier.fit_predict(*examples),
    }
    seconds = time_interleaved(calls, 2)
    yield "Learning from one more scribble at 1,000 px, seconds", [seconds.pop("learn")]
    for name, duration in seconds.items():
        yield f"{name}, seconds a megapixel", [duration / (scan[..., 0].size / 1e6)]


def measure_memory() -> Rows:
    commands = {
        "Detection": ("invidia_wall", "detect scan.tif -o mask.png"),
        "Fading craquelure": ("latour_face", "restore scan.tif --craquelure 1 -o faded.tif"),
    }
    for name, (picture, command) in commands.items():
        with tempfile.TemporaryDirectory() as directory:
            rgb = read_rgb(data / "real" / "pictures" / f"{picture}.png")
            huge = np.pad(rgb, [*((0, 10_000 - size) for size in rgb.shape[:2]), (0, 0)], "symmetric")
            tifffile.imwrite(Path(directory, "scan.tif"), huge * np.uint16(257))
            seconds, peak = time_dipst(command, Path(directory))
        yield f"{name} at 100 megapixels of 16 bits, seconds", [seconds]
        yield "Its peak memory, GB", [peak]


STUDIES = {
    "real": measure_real_pictures,
    "craquelure": measure_craquelure,
    "finding": measure_detection,
    "teaching": measure_teaching,
    "restoring": measure_restoration,
    "rims": measure_rims,
    "extending": measure_extension,
    "speed": measure_speed,
    "memory": measure_memory,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--study", action="append", choices=STUDIES, help="default: all")
parser.add_argument(
    "--heads", type=Path, default=Path(__file__).with_name("held_out_heads"), help="one for each fold"
)
parser.add_argument("--method", default="synthesis")
arguments = parser.parse_args()
data = arguments.data
process.configure_process()
rows = [row for study in arguments.study or STUDIES for row in STUDIES[study]()]
print_table(
    ["", "Mean", "Least", "Most"],
    ([name, *(f"{summary(values):.3f}" for summary in (np.mean, np.min, np.max))] for name, values in rows),
)

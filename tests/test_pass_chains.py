"""Invariants of any chain of passes, checked against an independent model of its labels."""

import collections
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import ROOT
from PIL import Image
from psd_tools import PSDImage

import dipst_tf
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import CRACKS, EXCLUDED, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.treatment.survey import Survey

SHAPE = 128, 144
PAINTING = np.array(Image.open(ROOT / "examples" / "cracked.png"))[100 : 100 + SHAPE[0], 100 : 100 + SHAPE[1]]
SEED_COUNT = 14


def draw_box(rng, max_size=24):
    mask = np.zeros(SHAPE, bool)
    top, left = rng.integers(np.subtract(SHAPE, max_size))
    height, width = rng.integers(2, max_size, 2)
    mask[top : top + height, left : left + width] = True
    return mask


def draw_scan(rng):
    """Write scan.tif in a random depth, with or without alpha, and return its pixels."""
    pixels = PAINTING
    if rng.random() < 0.4:
        pixels = np.dstack([pixels, np.uint8(255 - draw_box(rng) * rng.choice([255, 100]))])
    if rng.random() < 0.4:
        pixels = pixels * np.uint16(257)
    tifffile.imwrite("scan.tif", pixels, photometric="rgb", resolution=(300, 300), resolutionunit="inch")
    return pixels


def draw_pass(rng, is_first):
    """Return the options of one pass, the labels of its mask, and its exclusion mask."""
    options, labels, excluded_mask = {}, np.zeros(SHAPE, np.uint8), np.zeros(SHAPE, bool)
    only_retouches = not is_first and rng.random() < 0.3
    if only_retouches or rng.random() < 0.3:
        options["retouch"] = rng.choice(["tratteggio", "dots", "neutral", "lighter"])
    if not only_retouches:
        labels[60:70, 50:80] = rng.choice([CRACKS, LOSSES])  # so that the passes overlap
        labels[draw_box(rng)], labels[draw_box(rng)] = CRACKS, LOSSES
        labels[draw_box(rng) & (rng.random() < 0.3)] = EXCLUDED
        Path("working.png").write_bytes(encode_mask_png(LabelMap(labels)))
        options |= {"mask": "working.png", "detect": rng.random() < 0.3}
        if rng.random() < 0.25:
            options |= {"guide": PAINTING[..., 1], "config": "dipst_draft"}
            Image.fromarray(options["guide"]).save("guide.png")
            options["guide"] = "guide.png"
        elif options.get("retouch") != "neutral" and rng.random() < 0.3:
            options |= {"config": "dipst_draft", "variants": 2}
        else:
            options["method"] = "tv"
        if rng.random() < 0.3:
            options["lacunae"] = rng.choice(["neutral", "abstract"])
            options["lacuna_size"] = 8
    if rng.random() < 0.4:
        options["exclude"] = excluded_mask = draw_box(rng, 50)
    if rng.random() < 0.3:
        options["strength"] = 0.5
    if rng.random() < 0.3:
        options["dpi"] = rng.choice([50, 600])
    return options, labels, excluded_mask | (labels == EXCLUDED)


def flatten_layers(path, dtype):
    """Composite a layered file's RGBA layers. Those above the first must be opaque wherever they have a value."""
    image = np.zeros((*SHAPE, 4))
    for index, layer in enumerate(PSDImage.open(path)):
        values = layer.numpy()
        values = np.insert(values, 3, 1, axis=2) if values.shape[2] == 3 else values
        region = image[layer.top : layer.bottom, layer.left : layer.right]
        np.copyto(region, values, where=(values[..., 3:] == 1) | (index == 0))
    return np.rint(image * np.iinfo(dtype).max)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_a_chain_of_passes_keeps_its_invariants(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(seed)
    scan = previous_pixels = draw_scan(rng)
    kinds, excluded_mask, dpi, contents = np.zeros(SHAPE, np.uint8), np.zeros(SHAPE, bool), 300, {}
    presented_names = set()
    for number in range(1, rng.integers(2, 5) + 1):
        options, labels, new_exclusions = draw_pass(rng, number == 1)
        result = dipst_tf.restore("scan.tif", after=f"{number - 1}.tif.json" if number > 1 else None, **options)
        result.save(f"{number}.tif", layers=True, report=True)

        excluded_mask |= new_exclusions
        dpi = options.get("dpi", dpi)
        if options.get("detect"):
            detected = Survey(damage=result.record.treatment.fills[-1].detected).read_damage(Box(0, 0, *SHAPE))
            labels = np.where(labels, labels, detected.values)
        changeable_mask = (labels > 0) & ~excluded_mask
        kinds = np.where(changeable_mask | (np.isin(labels, [CRACKS, LOSSES]) & (kinds > 0)), labels, kinds)
        presented_names |= options.keys() & {"retouch", "lacunae", "strength"}
        if presented_names:  # a manner follows its settings, the resolution, the exclusions and the losses' shapes
            changeable_mask = kinds > 0
        for variant in result.variants:
            np.testing.assert_array_equal(variant.pixels[~changeable_mask], previous_pixels[~changeable_mask])
            np.testing.assert_array_equal(variant.pixels[kinds == 0], scan[kinds == 0])
        previous_pixels = tifffile.imread(f"{number}.tif")

        flattened = flatten_layers(f"{number}.layers.psd", scan.dtype)
        np.testing.assert_array_equal(flattened[..., : scan.shape[2]], previous_pixels)
        fill = tifffile.imread(f"{number}.fill.tif")
        np.testing.assert_array_equal(np.where(fill[..., 3:], fill[..., : scan.shape[2]], scan), previous_pixels)

        expected_counts = collections.Counter(np.array(["", "cracks", "losses"])[kinds[kinds > 0]].tolist())
        totals = dipst_tf.map(f"{number}.tif", f"{number}.mask.png").totals
        assert {total.kind: total.area_px for total in totals} == expected_counts
        rows = re.findall(r"<th>(Cracks|Losses)<td>\d+<td>([\d.]+) cm²", Path(f"{number}.tif.html").read_text())
        assert {kind.lower(): float(area) for kind, area in rows} == pytest.approx(
            {kind: count * (2.54 / dpi) ** 2 for kind, count in expected_counts.items()}, abs=0.0051
        )

        assert all(path.read_bytes() == content for path, content in contents.items())
        contents = {path: path.read_bytes() for path in Path().iterdir() if path.name != "working.png"}
    assert dipst_tf.redo(f"{number}.tif.json").matches

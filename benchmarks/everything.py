"""Times the default against PatchMatch, each feature through each interface, and large scans, in one run.

Cold is a whole new process. All else runs in this one, with its networks loaded.
"""

import argparse
import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import patchmatch
import tifffile
from inputs import crop_scan, darken_cracks, load_scan, make_crack_mask, make_square_holes
from PIL import Image
from processes import serve_shipped_weights, time_call, time_dipst, time_interleaved

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process

KINDS = {
    "blocks": "van_marcke_cow",
    "strokes": "turner_venice",
    "flakes": "rembrandt_anatomy_lesson",
    "cracks": "seurat_grande_jatte",
}
INPUTS = [(512, 2, 96), (2048, 100, 10)]  # the side, and the count and size of the losses
FEATURES = {
    "default": {},
    "hybrid": {"method": "hybrid"},
    "gan": {"method": "gan"},
    "patch": {"method": "patch"},
    "tv": {"method": "tv"},
    "with a guide": {"guide": "guide.png"},
    "with a source": {"source": "source.png"},
    "with tratteggio": {"retouch": "tratteggio"},
    "with neutral lacunae": {"lacunae": "neutral", "lacuna_size": 8},
    "with abstract lacunae": {"lacunae": "abstract", "lacuna_size": 8},
    "as a second fill": {"after": "first.png.json"},
}
COMPARED_METHODS = "synthesis", "hybrid", "dipst"
Rows = Iterator[list]


def time_cold_command(line: str) -> tuple[float, float]:
    return time_dipst(line + " --force" * (" -o " in line), Path())


def write_inputs(painting: np.ndarray, hole_mask: np.ndarray) -> None:
    tifffile.imwrite("scan.tif", painting)
    Image.fromarray(hole_mask).save("mask.png")


def load_kinds() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return a crop of the large scan under one mask of each kind from DATA/cases."""
    return {
        kind: (
            load_scan(data)[100:612, left : left + 512],
            np.array(Image.open(data / "cases" / "masks" / f"{name}.png").convert("L")) > 127,
        )
        for (kind, name), left in zip(KINDS.items(), range(1200, 3600, 600), strict=True)
    }


def time_against_patchmatch() -> Rows:
    yield ["Seconds, loaded", "PatchMatch", *(text for method in COMPARED_METHODS for text in (method, "Ratio"))]
    for method in COMPARED_METHODS:
        dipst_tf.restore(crop_scan(data, 128), make_square_holes(128, 1, 24), method=method)

    def time_methods(painting: np.ndarray, hole_mask: np.ndarray, methods: tuple[str, ...]) -> list[float]:
        peer = functools.partial(patchmatch.inpaint, painting, hole_mask.astype(np.uint8), patch_size=3)
        calls = [functools.partial(dipst_tf.restore, painting, hole_mask, method=method) for method in methods]
        return [time_call(call) for call in (peer, *calls)]

    rows = {kind: time_methods(*inputs, COMPARED_METHODS) for kind, inputs in load_kinds().items()}
    rows["All four"] = np.sum(list(rows.values()), axis=0).tolist()
    cracked = crop_scan(data, 1536), make_crack_mask((1536, 1536), 0.2)
    rows["1,536 px, a fifth cracked"] = time_methods(*cracked, COMPARED_METHODS[:1])
    for name, (peer_seconds, *seconds) in rows.items():
        cells = [value for item in seconds for value in (item, item / peer_seconds)]
        yield [name, peer_seconds, *cells, *[""] * (2 * len(COMPARED_METHODS) - len(cells))]


def time_startup() -> Rows:
    yield ["A new process, at 512 px", "Seconds", "Against patch"]
    restore = "restore scan.tif mask.png -o out.tif"

    def compare_commands(lines: dict[str, str]) -> Rows:
        calls = {name: functools.partial(time_cold_command, line) for name, line in lines.items()}
        seconds = time_interleaved(calls | {"patch": lambda: time_cold_command(f"{restore} --method patch")}, 2)
        return ([name, seconds[name], seconds[name] / seconds["patch"]] for name in lines)

    for kind, inputs in load_kinds().items():
        write_inputs(*inputs)
        yield from compare_commands({f"default, {kind}": restore})
    write_inputs(crop_scan(data, 512), make_square_holes(512, 2, 96))
    with serve_shipped_weights(Path("inpaint").absolute()) as (address, _):
        yield from compare_commands({"gan over gRPC": f"{restore} --server {address}", "--help": "--help"})


def render_damage_map(painting: np.ndarray, hole_mask: np.ndarray) -> Image.Image:
    return dipst_tf.map(painting, hole_mask).picture()


def time_features() -> Rows:
    yield [
        "Seconds",
        *(
            f"{side_length} px, {count} of {size}: {way}"
            for side_length, count, size in INPUTS
            for way in ("Python", "cold")
        ),
    ]
    rows: dict[str, list[float]] = {}
    for side_length, count, size in INPUTS:
        painting = crop_scan(data, side_length)
        hole_mask = make_square_holes(side_length, count, size)
        write_inputs(painting, hole_mask)
        Image.fromarray(painting).convert("L").rotate(2).resize((side_length * 3 // 4,) * 2).save("guide.png")
        Image.fromarray(np.pad(np.ones((64, 64), bool), (0, side_length - 64))).save("source.png")
        first = dipst_tf.restore("scan.tif", "mask.png")
        first.save("first.png", force=True)
        restore = "restore scan.tif mask.png -o out.tif"
        jobs = {
            name: (
                functools.partial(dipst_tf.restore, "scan.tif", "mask.png", **options),
                restore + "".join(f" --{key.replace('_', '-')} {value}" for key, value in options.items()),
            )
            for name, options in FEATURES.items()
        } | {
            "saving layers and a report (cold: with the fill)": (
                functools.partial(first.save, "out.tif", layers=True, report=True, force=True),
                f"{restore} --layers --report",
            ),
            "detect": (functools.partial(dipst_tf.detect, painting), "detect scan.tif -o found.png"),
            "craquelure": (
                functools.partial(dipst_tf.restore, "scan.tif", craquelure=1),
                "restore scan.tif --craquelure 1 -o out.tif",
            ),
            "changing the presentation": (
                functools.partial(dipst_tf.restore, "first.png", retouch="tratteggio"),
                "restore first.png --retouch tratteggio -o out.tif",
            ),
            "map": (functools.partial(render_damage_map, painting, hole_mask), "map scan.tif mask.png -o map.png"),
            "redo": (functools.partial(dipst_tf.redo, "first.png.json"), "redo first.png.json"),
        }
        for name, (call, line) in jobs.items():
            rows.setdefault(name, []).extend([time_call(call), time_cold_command(line)[0]])
    yield from ([name, *seconds] for name, seconds in rows.items())


def time_large_scans() -> Rows:
    yield ["A new process", "Seconds", "Peak GB"]
    painting, restore = load_scan(data), "restore scan.tif mask.png -o out.tif"
    cracks = make_crack_mask(painting.shape, 0.2)
    write_inputs(darken_cracks(painting, cracks), cracks)
    yield ["11 MP, a fifth cracked, with its mask", *time_cold_command(restore)]
    write_inputs(
        painting, np.hypot(*np.ogrid[-1500 : len(painting) - 1500, -1100 : painting.shape[1] - 1100]) < 500
    )
    yield ["11 MP, one loss of 1,000 px", *time_cold_command(restore)]

    huge = np.pad(painting, [(0, 10_000 - size) for size in painting.shape[:2]] + [(0, 0)], "symmetric")
    write_inputs(huge * np.uint16(257), make_square_holes(10_000, 50, 100))
    del huge
    yield [
        "100 MP of 16 bits, 50 losses of 100 px",
        *time_cold_command(restore),
    ]
    yield [
        "The same with tratteggio, layers and a report",
        *time_cold_command(f"{restore} --retouch tratteggio --layers --report"),
    ]
    Image.fromarray(make_square_holes(10_000, 10_000, 20)).save("mask.png")
    yield [
        "Its map of 10,000 losses, in all three forms",
        *time_cold_command("map scan.tif mask.png -o m.csv -o m.svg -o m.png"),
    ]


STUDIES = {
    "against_patchmatch": time_against_patchmatch,
    "starting": time_startup,
    "features": time_features,
    "scans": time_large_scans,
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--study", action="append", choices=STUDIES, help="default: all")
arguments = parser.parse_args()
data = arguments.data.resolve()
process.configure_process()
for study in arguments.study or STUDIES:
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        header, *table = STUDIES[study]()
    print_table(header, ([cell if isinstance(cell, str) else f"{cell:.2f}" for cell in row] for row in table))

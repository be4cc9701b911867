"""Times the paper's step against a baseline in the same run.

python benchmarks/paper_step.py DATA

The baseline is the paper config's step at 512x512 in float32, with direct convolutions, under a plain
`tf.function` with oneDNN on. The paintings are crops of DATA/large.
"""

import sys
from pathlib import Path

import numpy as np
from inputs import crop_scan, make_square_holes
from processes import time_interleaved

from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.methods.job import Job
from dipst_tf.methods.settings_loader import load_settings


def time_paper_steps(painting: np.ndarray, hole_mask: np.ndarray) -> dict[str, float]:
    from dipst_tf.core.runtime import resolve_precision
    from dipst_tf.methods.deep_image_prior import build_step
    from dipst_tf.networks.vgg import VggFeatures, load_vgg_features

    job, precision = Job(MaskedImage(painting, hole_mask), to_rgb(painting[::-1])), resolve_precision("auto")
    settings = load_settings(config="dipst_paper")
    plain = settings.model_copy(update={"precision": "float32"})
    return time_interleaved(
        {
            "baseline step": build_step(job, plain, VggFeatures("float32", winograd=False)),
            f"paper step, {precision}": build_step(job, settings, load_vgg_features(precision)),
        },
        rounds=7,
    )


process.configure_process()
steps = time_paper_steps(crop_scan(Path(sys.argv[1]), 512), make_square_holes(512, 2, 128))
print_table(
    ["", "Seconds", "Baseline steps"],
    ([name, f"{seconds:.2f}", f"{seconds / steps['baseline step']:.2f}"] for name, seconds in steps.items()),
)

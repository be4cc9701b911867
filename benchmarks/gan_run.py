"""Tabulates a training run: its validation error, and how far its discriminator tells real from fake."""

import argparse
import collections
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.util.tensor_util import make_ndarray

from dipst_tf.cli.terminal import print_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("--steps", type=int, default=200, help="for each row")
arguments = parser.parse_args()

scalars: dict[str, dict[int, float]] = collections.defaultdict(dict)
for path in sorted((arguments.run / "tensorboard").iterdir()):
    for event in EventFileLoader(str(path)).Load():
        for value in event.summary.value:
            if value.tag != "validation/samples":  # an image
                scalars[value.tag][event.step] = float(make_ndarray(value.tensor))


def select_values(tag: str, last: int) -> np.ndarray:
    return np.array([value for step, value in scalars[tag].items() if last - arguments.steps < step <= last])


rows = []
for last_step in range(arguments.steps, max(scalars["validation/l1"]) + 1, arguments.steps):
    gaps = select_values("score/real", last_step) - select_values("score/fake", last_step)
    means = [
        select_values(tag, last_step).mean()
        for tag in ("validation/l1", "validation/detail", "loss/discriminator")
    ]
    rows.append([str(last_step), *(f"{value:.3f}" for value in (*means, gaps.mean())), f"{(gaps > 0).mean():.0%}"])
print_table(["Steps to", "Validation L1", "Detail", "Discriminator's loss", "Real less fake", "Real ahead"], rows)
print(f"Validation L1 began at {scalars['validation/l1'][0]:.3f}.")
if scalars["time/step"]:  # not timed on JAX, whose steps overlap
    wait_seconds, step_seconds = (sum(scalars[f"time/{name}"].values()) for name in ("waiting", "step"))
    print(f"Waiting for data took {wait_seconds / step_seconds:.2%}.")

"""The GAN paper's table: scores trained generators beside the shipped one and two classical methods.

It scores the validation paintings of DATA/train under their fixed free-form masks.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.evaluation import figures, score
from dipst_tf.imaging.files import write_image
from dipst_tf.training.config import load_training_config
from dipst_tf.training.dataset import split_dataset
from dipst_tf.training.examples import load_validation_example

COLUMNS = ["l1", "l2", "lpips", "detail"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("runs", type=Path, nargs="*", help="the latest generator of each is scored")
parser.add_argument("--runs-only", action="store_true", help="skip the classical methods and the shipped weights")
arguments = parser.parse_args()
process.configure_process()
config = load_training_config("gan", {"data": str(arguments.data / "train")})
split = split_dataset(config)
examples = [load_validation_example(split.directory, name, config) for name in split.validation]


models = {run.name: run / "latest.keras" for run in arguments.runs}
method_names = list(models) if arguments.runs_only else ["patch", "telea", *models, "shipped"]


def compute_fills(name: str) -> list[np.ndarray]:
    if name == "telea":
        return [
            cv2.inpaint(t * ~hole_mask[..., None], hole_mask.astype(np.uint8), 3, cv2.INPAINT_TELEA)
            for t, hole_mask in examples
        ]
    method = "patch" if name == "patch" else "gan"
    return [dipst_tf.restore(*example, method=method, model=models.get(name)).pixels for example in examples]


rows, shown_indices = [], range(0, len(examples), max(1, len(examples) // 6))
panel_rows = [{"loss": figures.render_panel(*examples[number])} for number in shown_indices]
for name in method_names:
    results = compute_fills(name)
    scores = [score(result, *example) for result, example in zip(results, examples, strict=True)]
    rows.append([name, *(f"{np.mean([item[column] for item in scores]):.4f}" for column in COLUMNS)])
    for strip, index in zip(panel_rows, shown_indices, strict=True):
        strip[name] = figures.render_panel(results[index])
print_table([f"{len(examples)} paintings", *COLUMNS], rows)
write_image(figures.render_grid(panel_rows), arguments.out / "side_by_side.png")

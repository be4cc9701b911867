"""Fine-tunes the shipped generator on each of two painters, and scores works of theirs that no model has seen.

The other painter's model shows how much of a gain is just more training. A stopped run resumes.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import dipst_tf
from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.evaluation import figures, score
from dipst_tf.imaging.files import write_image
from dipst_tf.training import train
from dipst_tf.training.config import load_training_config
from dipst_tf.training.examples import load_validation_example

UNSEEN = {
    "vincent-van-gogh": [
        "paper/paintings/starry_night.jpg",
        "paper/paintings/self_portrait.jpg",
        "cases/paintings/vangogh_dr_gachet.jpg",
    ],
    "pierre-auguste-renoir": [
        "cases/paintings/renoir_fruits_of_the_midi.jpg",
        "cases/paintings/renoir_two_sisters.jpg",
    ],
}
CROPS = 8  # of each work, under as many masks
COLUMNS = ["psnr", "lpips", "detail"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
arguments = parser.parse_args()
data, out, config = arguments.data, arguments.out, load_training_config("gan_finetune")
process.configure_process()

models = {"shipped": None}
for painter in UNSEEN:
    works = out / "works" / painter
    works.mkdir(parents=True, exist_ok=True)
    for directory in "train", "open":  # a larger copy replaces the smaller
        for path in (data / directory).glob(f"{painter}_*"):
            shutil.copyfile(path, works / path.name)
    models[painter] = train("gan_finetune", data=works, out=out / painter)

rows, panel_rows = [], []
for painter, names in UNSEEN.items():
    examples = [load_validation_example(data, name, config, turn) for name in names for turn in range(CROPS)]
    fills = {
        name: [dipst_tf.restore(*example, method="gan", model=model).pixels for example in examples]
        for name, model in models.items()
    }
    scores = {}  # crops x columns
    for name, is_own_painter in fills.items():
        item = [score(fill, *example) for fill, example in zip(is_own_painter, examples, strict=True)]
        scores[name] = np.array([[first[column] for column in COLUMNS] for first in item])
        psnr, lpips, _ = (scores[name] - scores["shipped"]).T
        means = (f"{mean:.3f}" for mean in scores[name].mean(0))
        rows.append([painter, name, *means, *(f"{wins.sum()} of {len(wins)}" for wins in (psnr > 0, lpips < 0))])
    panel_rows += [
        {"truth": figures.render_panel(*examples[at])}
        | {name: figures.render_panel(fills[name][at]) for name in fills}
        for at in range(0, len(examples), CROPS)
    ]
print_table(["Works of", "Model", *COLUMNS, "Better PSNR than shipped", "Better LPIPS"], rows)
write_image(figures.render_grid(panel_rows), out / "side_by_side.png")

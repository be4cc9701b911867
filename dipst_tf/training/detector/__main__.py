"""python -m dipst_tf.training.detector DATA RUN: trains a network. The same command resumes a stopped run."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

from dipst_tf.core.process import configure_process

configure_process()

from dipst_tf.training.detector import head_loop, loop  # noqa: E402  (they import TensorFlow)

_RECIPES: dict[str, Callable[..., None]] = {
    "detector": loop.train_detector,
    "head": head_loop.train_head,
    "craquelure": loop.train_craquelure_network,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="holds open/ and cracks/, and for the head real/ and large/")
parser.add_argument("run", type=Path)
parser.add_argument("--network", choices=_RECIPES, default="detector")
parser.add_argument("--steps", type=int, default=argparse.SUPPRESS)
parser.add_argument("--batch", type=int, dest="batch_size", default=argparse.SUPPRESS, help="examples in a step")
arguments = vars(parser.parse_args())
logging.basicConfig(format="%(message)s")
logging.getLogger("dipst_tf").setLevel(logging.INFO)
_RECIPES[arguments.pop("network")](**arguments)

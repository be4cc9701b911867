"""An undoable edit of a layer, and its stored form."""

import json
import zlib
from typing import NamedTuple

import numpy as np

from dipst_tf.imaging.regions import Box


class Change(NamedTuple):
    layer: str
    box: Box
    xor_values: np.ndarray
    """The exclusive or of the values before and after, so that it both applies and reverts an edit."""


def encode_change(change: Change) -> tuple[str, str, bytes]:
    return change.layer, json.dumps(list(map(int, change.box))), zlib.compress(change.xor_values.tobytes(), 1)


def decode_change(layer: str, box_json: str, content: bytes) -> Change:
    box = Box(*json.loads(box_json))
    return Change(layer, box, np.frombuffer(zlib.decompress(content), np.uint8).reshape(box.height, box.width))

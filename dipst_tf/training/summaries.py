"""Writes scalars and images for TensorBoard, without `tf.summary`, which a JAX machine may lack."""

import time
from collections.abc import Mapping
from pathlib import Path

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter


class SummaryWriter:
    def __init__(self, directory: Path) -> None:
        self._writer = EventFileWriter(str(directory))

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        for tag, value in scalars.items():
            self._add_summary(step, scalar_pb(tag, float(value)))

    def add_image(self, step: int, tag: str, png_path: Path) -> None:
        with Image.open(png_path) as png:
            image = Summary.Image(height=png.height, width=png.width, encoded_image_string=png_path.read_bytes())
        self._add_summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _add_summary(self, step: int, summary: Summary) -> None:
        self._writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))

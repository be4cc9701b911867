"""Everything that a run produces, as a value that the writer and the report read."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dipst_tf.core.settings import Settings
from dipst_tf.exports.uncertainty import compute_uncertainty_map
from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.masks.labels import LabelMap
from dipst_tf.methods.history import Optimization
from dipst_tf.provenance.passes import build_treatment_labels, list_passes
from dipst_tf.provenance.record import Record


class Variant(NamedTuple):
    settings: Settings
    record: Record
    fill: np.ndarray
    """The values in the holes, of shape (N, C), in row-major order."""
    history: list[Optimization]


@dataclasses.dataclass(frozen=True)
class ResultData:
    image: ImageData
    """With the first variant's fill."""
    encoding: Encoding
    hole_mask: np.ndarray
    """Boolean (H, W), True at the pixels that the last pass filled."""
    pass_index_map: np.ndarray
    """uint8 (H, W): the last pass that filled each pixel, from 1, or 0."""
    scan_values: np.ndarray
    """(N, C): the original scan wherever `pass_index_map` is not 0."""
    variants: tuple[Variant, ...]
    source_files: tuple[Path, ...]
    replayed_record: Path | None = None
    """The record that this result was redone from."""

    @property
    def record(self) -> Record:
        return self.variants[0].record

    @property
    def filled_mask(self) -> np.ndarray:
        """Boolean (H, W), True at the pixels that any pass filled."""
        return self.pass_index_map > 0

    @functools.cached_property
    def uncertainty_map(self) -> np.ndarray | None:
        """float32 (H, W): the variants' standard deviation as a fraction of full scale. None for one variant."""
        if len(self.variants) == 1:
            return None
        return compute_uncertainty_map([variant.fill for variant in self.variants], self.hole_mask, self.encoding)

    @functools.cached_property
    def label_map(self) -> LabelMap:
        """The kinds of all filled pixels, and the exclusions."""
        return build_treatment_labels(list_passes(self.record), self.hole_mask.shape)

    def split_variants(self) -> Iterator["ResultData"]:
        """Yield each variant as a result of its own."""
        yield dataclasses.replace(self, variants=self.variants[:1])
        for variant in self.variants[1:]:
            pixels = self.image.pixels.copy()
            pixels[self.hole_mask] = variant.fill
            yield dataclasses.replace(
                self, variants=(variant,), image=dataclasses.replace(self.image, pixels=pixels)
            )

    def replace_text(self, text: dict[str, str]) -> "ResultData":
        """Return a result whose records hold the user's `text`."""
        variants = (
            variant._replace(record=variant.record.model_copy(update={"treatment": text}))
            for variant in self.variants
        )
        return dataclasses.replace(self, variants=tuple(variants))

    def relocate_inputs(self, map_path: Callable[[str], str]) -> "ResultData":
        """Return a result whose records name copies of the inputs. `map_path` maps a path to its copy's."""
        variants = (variant._replace(record=variant.record.map_paths(map_path)) for variant in self.variants)
        return dataclasses.replace(self, variants=tuple(variants))

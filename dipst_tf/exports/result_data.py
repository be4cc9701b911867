"""Everything that a run produces, as a value that the writer and the report read."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dipst_tf.exports.uncertainty import compute_uncertainty_map
from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import gather_pixels
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import LabelMap
from dipst_tf.provenance.record import Record
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.inpainting import ComputedFill
from dipst_tf.treatment.picture import Layer, Patch, Picture, unite_patches
from dipst_tf.treatment.renderer import RenderedLayer


class Variant(NamedTuple):
    record: Record
    layers: list[RenderedLayer]
    computed: ComputedFill | None
    """The fill that this run computed last, if it computed any."""


@dataclasses.dataclass(frozen=True)
class ResultData:
    """Masks are boolean (H, W)."""

    image: ImageData
    """The first variant's picture."""
    encoding: Encoding
    scan_patches: list[Patch]
    """Pasted over `image`, they give the scan."""
    variants: tuple[Variant, ...]
    source_files: tuple[Path, ...]
    edited_parts: tuple[int | str, ...]
    """The index of the fill that this run added, and the names of the steps that it changed."""
    replayed_record: Path | None = None
    """The record that this result was redone from."""

    @property
    def record(self) -> Record:
        return self.variants[0].record

    @property
    def treatment(self) -> Treatment:
        return self.record.treatment

    @property
    def frame(self) -> Box:
        return Box(0, 0, *self.image.pixels.shape[:2])

    @property
    def scan_picture(self) -> Picture:
        return Picture(self.image.pixels, [Layer.from_patches("scan", self.scan_patches)])

    def find_layer_pixels(self, is_selected: Callable[[int | str], bool] = lambda _: True) -> np.ndarray:
        """Return the mask of the layers whose part, a fill's index or a step's name, is selected."""
        layers = (layer for layer in self.variants[0].layers if is_selected(layer.part))
        return unite_patches((patch for layer in layers for patch in layer.patches), self.frame)

    @functools.cached_property
    def edited_mask(self) -> np.ndarray:
        return self.find_layer_pixels(self.edited_parts.__contains__)

    @property
    def filled_mask(self) -> np.ndarray:
        """True at the fills that show, and so not in a lacuna that is left."""
        return self.find_layer_pixels(lambda part: isinstance(part, int))

    def _build_picture(self, variant: Variant) -> Picture:
        layers = [Layer.from_patches(layer.name, layer.patches) for layer in variant.layers]
        return Picture(self.image.pixels, [*self.scan_picture.layers, *layers])

    def list_edited_values(self) -> list[np.ndarray]:
        """Return each variant's values (N, C) in `edited_mask`, in row-major order."""
        pictures = self.image.pixels, *map(self._build_picture, self.variants[1:])
        return [gather_pixels(picture, self.edited_mask) for picture in pictures]  # type: ignore[arg-type]

    @functools.cached_property
    def uncertainty_map(self) -> np.ndarray | None:
        """float32 (H, W): the variants' standard deviation as a fraction of full scale. None for one variant."""
        if len(self.variants) == 1:
            return None
        return compute_uncertainty_map(self.list_edited_values(), self.edited_mask, self.encoding)

    def build_treated_labels(self) -> LabelMap:
        """Return the kinds of all filled pixels, and the exclusions. A margin has the kind that it widens."""
        labels, filled_mask = Canvas(self.treatment, self.image).read_labels(), self.filled_mask
        kinds = labels.dilate_damage(self.treatment.max_margin).select_pixels(filled_mask)
        return LabelMap.from_mask(filled_mask).add_damage(kinds).exclude_pixels(labels.excluded_mask)

    def split_variants(self) -> Iterator["ResultData"]:
        """Yield each variant as a result of its own."""
        yield dataclasses.replace(self, variants=self.variants[:1])
        for variant in self.variants[1:]:
            pixels = self.scan_picture.render(self.frame)
            patches = [patch for layer in variant.layers for patch in layer.patches]
            scan_patches = [patch.read_from(pixels) for patch in patches]
            for patch in patches:
                patch.paste(pixels, self.frame)
            image = dataclasses.replace(self.image, pixels=pixels)
            yield dataclasses.replace(self, variants=(variant,), image=image, scan_patches=scan_patches)

    def edit_treatments(self, edit: Callable[[Treatment], Treatment]) -> "ResultData":
        """Return a result in which `edit`, which must affect no pixel, has been applied to each variant."""
        variants = (
            item._replace(record=item.record.replace(treatment=edit(item.record.treatment)))
            for item in self.variants
        )
        return dataclasses.replace(self, variants=tuple(variants))

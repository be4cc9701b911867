"""The result of `dipst_tf.restore`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dipst_tf.core.settings import Settings
from dipst_tf.exports.paths import OutputOptions
from dipst_tf.exports.result_data import ResultData
from dipst_tf.exports.writer import write_result
from dipst_tf.methods.history import Optimization
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.provenance.record import Record


@dataclasses.dataclass(frozen=True)
class Restoration:
    """A restored painting."""

    data: ResultData
    """Internal. Use the properties."""

    @property
    def lost(self) -> np.ndarray:
        """Boolean (H, W), True at the pixels that this call filled, faded or retouched."""
        return self.data.edited_mask

    @property
    def settings(self) -> Settings:
        """Every setting of the last fill."""
        computed, fills = self.data.variants[0].computed, self.data.treatment.fills
        return computed.settings if computed else load_settings(overrides=fills[-1].settings if fills else None)

    @property
    def record(self) -> Record:
        """What `save` writes beside the image."""
        return self.data.record

    @property
    def history(self) -> list[Optimization]:
        """The loss terms and predictions of each run of the optimiser. Empty if none ran."""
        computed = self.data.variants[0].computed
        return computed.optimizations if computed else []

    @property
    def pixels(self) -> np.ndarray:
        """The result, with the painting's own type and channels; H x W if it is grey."""
        return self.data.image.array

    @property
    def image(self) -> Image.Image:
        return self.data.image.to_image()

    @property
    def filled(self) -> np.ndarray:
        """H x W, True at the pixels that the treatment filled, faded or retouched."""
        return self.data.find_layer_pixels()

    @property
    def variants(self) -> list["Restoration"]:
        """Each fill as a restoration of its own, this one's first."""
        return [Restoration(variant) for variant in self.data.split_variants()]

    @property
    def fills(self) -> list[np.ndarray]:
        """Each variant's values (N, C) at the `lost` pixels, in row-major order."""
        return self.data.list_edited_values()

    @property
    def disagreement(self) -> np.ndarray | None:
        """float32 (H, W): the variants' standard deviation as a fraction of full scale. None if there is one."""
        return self.data.uncertainty_map

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        report: bool = False,
        layers: bool = False,
        title: str | None = None,
        number: str | None = None,
        artist: str | None = None,
        medium: str | None = None,
        condition: str | None = None,
        conservator: str | None = None,
        notes: str | None = None,
        close_ups: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        """Write a TIFF, PNG or WebP, and its record as <path>.json. All files appear together or not at all.

        Args:
            path: Further variants, their map and any detected mask go beside it.
            force: Replace an existing result with its own unchanged files, but never an input.
            report: Also write the treatment report, <path>.html.
            layers: Also write the fill alone, the mask, and a layered file.
            title, number, artist, medium, condition, conservator, notes: Your own text for the report, which
                each implies. The treatment's earlier text is kept, except under a heading that is given.
            close_ups: The x and y of up to eight centres for the report's close-ups, which are kept likewise.
        """
        options = OutputOptions.from_arguments(locals())
        write_result(self.data, Path(path), options, force=force)

"""The step that fades fine craquelure."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import get_full_scale
from dipst_tf.imaging.regions import Box
from dipst_tf.networks.weights import CRAQUELURE
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.options import Fraction, Options, declare_option
from dipst_tf.treatment.parts import FileDigest, Mask, Notice
from dipst_tf.treatment.picture import Layer, Patch, Picture, compute_once
from dipst_tf.treatment.step import Edit, Outcome, Step


class CraquelureOptions(Options, frozen=True):
    craquelure: Fraction | None = declare_option(
        "Fade a fine crack network by this much. It needs no mask. 0 removes the fading.", "0..1"
    )


class Craquelure(Step, frozen=True):
    option_group: ClassVar[type[Options]] = CraquelureOptions
    treats_paint: ClassVar[bool] = True

    amount: Fraction = 0
    region: Mask | None = None

    def edit(self, options: CraquelureOptions, edit: Edit) -> Self:
        if options.craquelure is None:
            return self
        return self.replace(amount=options.craquelure, region=edit.region if options.craquelure else None)

    def get_option_values(self) -> dict[str, Any]:
        return {"craquelure": self.amount} if self.amount else {}

    def build_layer(self, canvas: Canvas, below: Picture) -> Layer | None:
        if not self.amount:
            return None
        from dipst_tf.retouching.craquelure import CraquelureEstimator

        invalid_mask = canvas.find_invalid_pixels()
        target_mask = ~invalid_mask if self.region is None else self.region.read(canvas.frame) & ~invalid_mask
        if (alpha := canvas.treatment.scan.get_alpha(canvas.scan)) is not None and alpha.any():
            target_mask &= (alpha == get_full_scale(alpha)) | (canvas.last_fill_numbers > 0)
        estimator = CraquelureEstimator(MaskedImage(below, invalid_mask, None, canvas.encoding), target_mask)  # type: ignore[arg-type]

        def fade_tile(box: Box) -> Patch:
            change, is_cracked = estimator.estimate_change(box, self.amount)
            mask = target_mask[box.slices] & is_cracked
            patch = Patch(box, mask, below.render(box)[mask])
            return patch.replace_colours(canvas.encoding.to_rgb(patch.values) - change[mask], canvas.encoding)

        tiles = [(box, compute_once(fade_tile, box)) for box in estimator.boxes]
        return Layer("Craquelure", tiles, build_outcome=functools.partial(self._count_faded_pixels, below))

    def _count_faded_pixels(self, below: Picture, patches: Sequence[Patch]) -> Outcome:
        is_faded = any((patch.values != patch.read_from(below).values).any() for patch in patches)  # type: ignore[arg-type]
        return self.describe_fading(sum(int(np.count_nonzero(patch.mask)) for patch in patches) * is_faded)

    def describe_fading(self, pixel_count: int) -> Outcome:
        weights = {"craquelure": FileDigest.from_file(CRAQUELURE.find(None), is_installed=True)}
        if not pixel_count:
            notice = Notice(
                code="craquelure_not_found", text="No fine craquelure was found, so nothing was faded."
            )
            return Outcome(notices=(notice,), weights=weights)
        account = (
            f"Fine craquelure was faded by {self.amount:.0%}, over {pixel_count:,} pixels"
            + (" of a chosen area." if self.region else "."),
            "A trained network estimated the cracks, and that much of them was subtracted.",
        )
        label = f"craquelure faded by {self.amount:.0%}"
        return Outcome(pixel_count=pixel_count, label=label, account=account, weights=weights)

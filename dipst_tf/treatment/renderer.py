"""Makes a treatment's picture, whole or in a window, for every interface."""

from typing import NamedTuple

import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.regions import Box
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.picture import Layer, Patch, decode_patches
from dipst_tf.treatment.step import Outcome


class RenderedLayer(NamedTuple):
    name: str
    patches: list[Patch]
    part: int | str
    """The fill's index or the step's name."""


class Rendering(NamedTuple):
    treatment: Treatment
    """With each step's outcome."""
    layers: list[RenderedLayer]
    """From the bottom up. Pasted over the scan, they give the picture."""


class Renderer:
    """Computes a tile when a window first reaches it. `scan` must not change meanwhile."""

    def __init__(self, treatment: Treatment, scan: ImageData) -> None:
        self.canvas = canvas = Canvas(treatment, scan)
        self._picture = canvas.picture
        self._layers: dict[int | str, Layer] = dict(enumerate(canvas.picture.layers))
        flattened = treatment.flattened
        later_mask = canvas.last_fill_numbers > flattened.fill_count if flattened else None
        for name, step in treatment.steps.items():
            if layer := step.build_layer(canvas, self._picture):
                self._add_layer(name, layer if later_mask is None else layer.select_pixels(later_mask))
        if flattened and later_mask is not None:
            patches = decode_patches(flattened.region, flattened.pixels, scan.pixels)
            layer = Layer.from_patches("Earlier fading and retouching", patches)
            layer.hidden_mask = flattened.hidden.read(canvas.frame)
            self._add_layer("flattened", layer.select_pixels(~later_mask))

    def _add_layer(self, part: str, layer: Layer) -> None:
        self._layers[part], self._picture = layer, self._picture.add_layer(layer)

    def render(self, window: Box) -> np.ndarray:
        """Return the picture's stored values (H, W, C) in `window`."""
        return self._picture.render(window)

    def render_layers(self, progress: ProgressCallback = ignore_progress) -> Rendering:
        """Compute every tile, and each step's outcome."""
        treatment = self.canvas.treatment
        outcomes = dict.fromkeys(treatment.steps, Outcome())
        layers: list[RenderedLayer] = []
        for part, layer in self._layers.items():
            if isinstance(part, int):
                layers.append(RenderedLayer(layer.name, self.canvas.fill_patches[part], part))
                continue
            step_index = len(layers) - len(treatment.fills)
            step_fraction = 1 / (len(self._layers) - len(treatment.fills))
            patches = layer.render_all(scale_progress(progress, step_index * step_fraction, step_fraction))
            if layer.build_outcome:
                outcomes[part] = layer.build_outcome(patches)
                if treatment.flattened and treatment.steps[part].treats_paint:  # only later fills were rendered
                    outcomes[part] = treatment.steps[part].outcome
                patches = patches if outcomes[part].pixel_count else []
            layers.append(RenderedLayer(layer.name, patches, part))
            if layer.hidden_mask is not None and layer.hidden_mask.any():
                shown_mask = ~layer.hidden_mask
                layers = [
                    item._replace(patches=[patch.select_pixels(shown_mask) for patch in item.patches])
                    for item in layers
                ]
        steps = {name: step.replace(outcome=outcomes[name]) for name, step in treatment.steps.items()}
        return Rendering(treatment.replace(**steps), layers)

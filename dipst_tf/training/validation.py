"""Scores a generator on the held-out paintings."""

from collections.abc import Callable, Sequence

import numpy as np

from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.pixels import compute_gradient_magnitude, to_uint8
from dipst_tf.training.base_trainer import Batch, to_batch
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.dataset import DatasetSplit
from dipst_tf.training.examples import load_validation_example

_SAMPLE_COUNT = 6
_MIN_DETAIL = 0.01
_MAX_PAINTING_COUNT = 256  # keeps validation short and in memory
_MIN_EXAMPLE_COUNT = 16  # with fewer, the choice of the best generator is mostly noise


def load_validation_batches(split: DatasetSplit, config: TrainingConfig) -> list[Batch]:
    """Return batches of one example each."""
    names = split.validation[:_MAX_PAINTING_COUNT]
    crop_indices = range(-(-_MIN_EXAMPLE_COUNT // len(names)))
    examples = (
        load_validation_example(split.directory, name, config, crop_index)
        for crop_index in crop_indices
        for name in names
    )
    return [to_batch(pixels[None], hole_mask[None]) for pixels, hole_mask in examples]


class Validation:
    def __init__(self, generator: Callable[[list], dict], examples: Sequence[Batch]) -> None:
        self._generator, self._examples = generator, examples

    def __call__(self) -> tuple[dict[str, float], ImageData]:
        """Return the scores in the holes, and an image of samples in three rows: damaged, restored and true."""
        errors = []
        columns: list[np.ndarray] = []
        for image, hole_mask in self._examples:
            fill = self._generator([image, hole_mask])["fill"]
            truth, fill = (np.asarray(image_data)[0].clip(-1, 1) / 2 + 0.5 for image_data in (image, fill))
            hole = np.asarray(hole_mask)[0] > 0.5
            result = np.where(hole, fill, truth)
            difference = (result - truth)[hole[..., 0]]
            fill_gradient, true_gradient = (
                compute_gradient_magnitude(image_data)[hole[..., 0]].mean() for image_data in (result, truth)
            )
            errors.append(
                (
                    abs(difference).mean(),
                    np.square(difference).mean(),
                    fill_gradient / true_gradient if true_gradient else 1,
                )
            )
            if len(columns) < _SAMPLE_COUNT:
                columns.append(np.vstack([np.where(hole, 1, truth), result, truth]))
        l1, l2, detail = np.transpose(errors)
        # A blur has the lowest L1, so the error also grows with the detail's ratio to the truth's, either way.
        error = l1 * np.exp(abs(np.log(np.maximum(detail, _MIN_DETAIL))) / 2)
        named = {"l1": l1, "l2": l2, "detail": detail, "error": error}
        scores = {f"validation/{name}": float(values.mean()) for name, values in named.items()}
        return scores, ImageData(to_uint8(np.hstack(columns)), "samples")

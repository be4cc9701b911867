"""Targets for the VGG16 features in an atlas's holes.

The atlas is divided into cells of 4 x 4 pixels. Only cells that touch a hole enter the objective. Neighbouring
cells form groups, and each group has its own Gram target.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from dipst_tf.core.runtime import enable_determinism, ops, tf
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.regions import Box, compute_block_means
from dipst_tf.methods.dipst.atlas import Atlas
from dipst_tf.networks.vgg import VggFeatures, compute_gram_sum, normalize_features

FEATURE_BLOCK_COUNT = 4
STYLE_BLOCK_COUNT = 3
_CELL_SIZE = 4  # pixels
_CELL_BLOCK_INDEX = 2  # the VGG16 block with one position for each cell
_GROUP_SIZE = 64  # cells
_NEIGHBOURHOOD_SIZE = 16  # cells
_SEARCH_RADIUS = 24  # cells


class BlockTargets(NamedTuple):
    """The targets for one VGG16 block. The first three have shape (groups, positions, ...)."""

    positions: tf.Tensor
    """Indices into the flattened feature map."""
    weights: tf.Tensor
    """The fraction of each position that is a hole."""
    mean_features: tf.Tensor
    """The mean of the samples' unit-length features."""
    grams: tf.Tensor
    """Groups x channels x channels, as sums under `weights`; no groups if the block has no Gram term."""
    gram_scales: tf.Tensor
    """Divides each group's squared Gram error, so that low and high contrast count equally."""


def gather_features(feature: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Return the vectors of `feature` (1, H, W, C) at the flat indices `positions`."""
    return tf.gather(ops.reshape(feature, (-1, feature.shape[-1])), positions)


def compute_weighted_grams(samples: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Return Gram sums (groups, C, C) of `samples` (groups, positions, C) under `weights` (groups,
    positions, 1).
    """
    return compute_gram_sum(samples * ops.cast(ops.sqrt(weights), samples.dtype))


def compute_squared_norms(grams: tf.Tensor) -> tf.Tensor:
    """Return the squared Frobenius norm of each of `grams` (groups, C, C)."""
    return ops.sum(ops.square(grams), axis=(1, 2))


@enable_determinism()
def build_targets(
    vgg: VggFeatures, atlas: Atlas, style_blocks: int, style_grams: list[tf.Tensor] | None
) -> list[BlockTargets]:
    """Return the targets of each block. With `style_grams`, all cells form one group with that target."""
    layout = _CellLayout(atlas, one_group=bool(style_grams))
    positions = [layout.get_positions(layout.cells, block) for block in range(FEATURE_BLOCK_COUNT)]
    mean_features = [np.float32(0)] * FEATURE_BLOCK_COUNT
    for pixels in atlas.samples:
        features = vgg.extract_features(
            to_rgb(pixels), FEATURE_BLOCK_COUNT
        )  # the last sample's features are reused below
        for block, feature in enumerate(features):
            mean_features[block] += normalize_features(gather_features(feature, positions[block])) / len(
                atlas.samples
            )
    if style_blocks and not style_grams:
        sources = layout.match_intact_cells(
            mean_features[_CELL_BLOCK_INDEX], normalize_features(features[_CELL_BLOCK_INDEX])
        )

    targets = []
    for block, feature in enumerate(features):
        weights = layout.get_weights(block)
        if block >= style_blocks:
            grams, scales = tf.zeros((0, 0, 0)), tf.zeros(0)
        elif style_grams:
            grams = style_grams[block][None] * weights.sum()
            # Normalised by its own norm alone, a high-contrast style would barely affect a smooth fill.
            current_grams = compute_weighted_grams(gather_features(feature, positions[block]), weights)
            scales = ops.sqrt(compute_squared_norms(grams)) * ops.sqrt(compute_squared_norms(current_grams))
        else:
            grams = compute_weighted_grams(gather_features(feature, layout.get_positions(sources, block)), weights)
            scales = compute_squared_norms(grams)
        targets.append(
            BlockTargets(positions[block], tf.constant(weights), mean_features[block], grams, scales + 1e-3)
        )
    return targets


class _CellLayout:
    """An atlas's hole cells as (row, column) pairs, ordered by neighbourhood."""

    def __init__(self, atlas: Atlas, *, one_group: bool) -> None:
        self._hole_mask = atlas.hole_mask
        hole_cells = compute_block_means(atlas.hole_mask, _CELL_SIZE) > 0
        self._intact_cells = (compute_block_means(atlas.intact_mask, _CELL_SIZE) == 1) & ~binary_dilation(
            hole_cells
        )
        self._neighbourhoods = [
            (crop_box, tile, _list_cells(tile, hole_cells))
            for crop_box in (Box(*(edge // _CELL_SIZE for edge in crop_box)) for crop_box in atlas.boxes)
            for tile in crop_box.split_into_tiles(_NEIGHBOURHOOD_SIZE)
            if hole_cells[tile.slices].any()
        ]
        self.cells = np.concatenate([cells for _, _, cells in self._neighbourhoods])
        self._group_size = len(self.cells) if one_group else _GROUP_SIZE

    def get_positions(self, cells: np.ndarray, block: int) -> tf.Tensor:
        """Return the indices (groups, positions) of `cells` (N, 2) in the flattened feature map of `block`."""
        return tf.constant(self._group_rows(self._compute_flat_indices(cells, block)), tf.int32)

    def get_weights(self, block: int) -> np.ndarray:
        fractions = compute_block_means(self._hole_mask, 2**block).ravel()
        return self._group_rows(fractions[self._compute_flat_indices(self.cells, block)])[..., None]

    def match_intact_cells(self, queries: tf.Tensor, feature_map: tf.Tensor) -> np.ndarray:
        """Return for each hole cell the nearby intact cell (N, 2) whose feature is most similar to its row of
        `queries`.

        Matching keeps a figure's texture out of the background beside it.
        """
        candidate_features = feature_map.numpy()[0]
        queries = queries.numpy().reshape(-1, candidate_features.shape[-1])
        sources = []
        for crop_box, tile, cells in self._neighbourhoods:
            # If the crop has no intact cell, the hole's own cells are the candidates.
            choices = (
                _list_cells(tile.expand(_SEARCH_RADIUS, crop_box), self._intact_cells),
                _list_cells(crop_box, self._intact_cells),
                cells,
            )
            candidates = next(choice for choice in choices if len(choice))
            similarity = tf.matmul(queries[: len(cells)], candidate_features[*candidates.T], transpose_b=True)
            sources.append(candidates[np.argmax(similarity, axis=1)])
            queries = queries[len(cells) :]
        return np.concatenate(sources)

    def _compute_flat_indices(self, cells: np.ndarray, block: int) -> np.ndarray:
        """Return one row of feature map indices for each of `cells` (N, 2)."""
        stride = 2**block
        rows, columns = (
            (cells[:, axis, None] * _CELL_SIZE + np.arange(0, _CELL_SIZE, stride)) // stride for axis in (0, 1)
        )
        return (rows[:, :, None] * (self._hole_mask.shape[1] // stride) + columns[:, None]).reshape(len(cells), -1)

    def _group_rows(self, values: np.ndarray) -> np.ndarray:
        """Reshape `values` from one row a cell to one row a group.

        The last is padded with zeros, which have no weight.
        """
        return np.pad(values, [(0, -len(values) % self._group_size), (0, 0)]).reshape(
            -1, self._group_size * values.shape[1]
        )


def _list_cells(box: Box, cell_mask: np.ndarray) -> np.ndarray:
    """Return the (row, column) of each True cell of `cell_mask` in `box`."""
    return np.argwhere(cell_mask[box.slices]) + np.array([box.top, box.left])

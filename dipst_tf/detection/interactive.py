"""Learns one scan's damage from scribbles, by logistic regression on colours and the detector's features."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.detection.features import CACHED_TILE_COUNT
from dipst_tf.detection.head import project_maps
from dipst_tf.detection.inference import TiledDetector, quantize_probability
from dipst_tf.imaging.feature_map import FeatureMap
from dipst_tf.imaging.filters import average_channels, blur
from dipst_tf.imaging.regions import Box

_MAX_SAMPLE_COUNT = 3000  # of each class
_UNLABELLED_SAMPLE_COUNT = 1500
_MAX_CENTRE_COUNT = 32  # of radial basis functions, for each class
_INVERSE_REGULARIZATION = 5.0  # for each scribble
_UNLABELLED_WEIGHT = 0.15
_COLOUR_SIGMA = 9.0  # Lab units
_SPATIAL_SIGMA = 60.0  # pixels
_SIMILARITY_GAIN = 0.35
_LOGIT_GAIN = 0.3
_CONTEXT_GAIN = 0.5
_GUIDE_GAIN = 2.0
_LAB_RANGE = np.float32(100)
_SMOOTHING_SIGMA = 1.0  # pixels


GuideReader = Callable[[Box], np.ndarray]
"""Returns a registered infrared or ultraviolet image over a box of the scan, as float32 (h, w, C) on [0, 1]."""


class _TileLayers(NamedTuple):
    """The feature maps over one tile."""

    layers: list[FeatureMap]
    """The first is the detector's logits."""
    gains: list[float]
    """The weight of each layer against the others."""
    colours: FeatureMap
    """Smooth Lab, and any guide's lightness, at a stride of 2."""


class PixelClassifier:
    """Caches a scan's features, so that on a small scan each further fit is fast."""

    def __init__(self, detector: TiledDetector, read_guide: GuideReader | None = None) -> None:
        self.detector, self._read_guide = detector, read_guide
        self._get_tile_layers = functools.lru_cache(CACHED_TILE_COUNT)(self._compute_tile_layers)

    def fit_predict(
        self,
        damage_mask: np.ndarray,
        intact_mask: np.ndarray,
        progress: ProgressCallback = ignore_progress,
        *,
        unlabelled_weight: float = _UNLABELLED_WEIGHT,
    ) -> np.ndarray:
        """Fit to two boolean (H, W) scribble masks, and predict the whole scan.

        Unlabelled pixels count as intact, with `unlabelled_weight` in all against 1 for each kind of scribble.

        Returns:
            uint8 (2, H, W), from 0 to 255: the probability of damage like that scribbled, and that damage there is
            a crack.
        """
        from sklearn.linear_model import LogisticRegression

        progress = self.detector.compute_context(progress)
        rng = np.random.default_rng(0)
        samples = [_sample_scribbles(mask, rng) for mask in (damage_mask, intact_mask)]
        labelled_tiles = [
            tile for tile in self.detector.tiles if (damage_mask[tile.slices] | intact_mask[tile.slices]).any()
        ]
        # Most of a scan is intact, so unlabelled pixels are weak negative examples.
        unlabelled = np.vstack(
            [
                rng.integers(tile[:2], tile[2:], (_UNLABELLED_SAMPLE_COUNT // len(labelled_tiles) + 1, 2))
                for tile in labelled_tiles
            ]
        )
        coordinates = np.vstack([samples[0].coordinates, samples[1].coordinates, unlabelled])
        unlabelled_weight = (unlabelled_weight if intact_mask.any() else 1) / len(unlabelled)
        weights = np.concatenate(
            [samples[0].weights, samples[1].weights, np.full(len(unlabelled), unlabelled_weight)]
        )
        scribble_count = max(samples[0].scribble_count + samples[1].scribble_count, 10)

        layer_values, colours = self._sample_features(coordinates, labelled_tiles)
        centre_indices = np.concatenate(
            [samples[0].centre_indices, len(samples[0].coordinates) + samples[1].centre_indices]
        )
        centres = np.hstack([colours[centre_indices], coordinates[centre_indices]])
        similarity = _compute_similarity(colours, coordinates[:, :1], coordinates[:, 1:], centres)
        gains = self._get_tile_layers(labelled_tiles[-1]).gains
        scales = [
            gain * _compute_scales(layer[-len(unlabelled) :])
            for layer, gain in zip(layer_values, gains, strict=True)
        ]
        inputs = np.hstack(
            [
                *(layer * scale for layer, scale in zip(layer_values, scales, strict=True)),
                _SIMILARITY_GAIN * similarity,
            ]
        )
        mean_input = inputs.mean(axis=0)
        model = LogisticRegression(alpha=1 / (_INVERSE_REGULARIZATION * scribble_count), max_iter=300)
        model.fit(inputs - mean_input, np.arange(len(coordinates)) < len(samples[0].coordinates), weights)
        coefficients = model.coef_[0].astype(np.float32)
        layer_weights = (coefficients[: -similarity.shape[1]] * np.concatenate(scales))[:, None].astype(np.float32)
        similarity_weights = _SIMILARITY_GAIN * coefficients[-similarity.shape[1] :]
        offset = float(model.intercept_[0] - model.coef_[0] @ mean_input)

        probabilities = np.zeros((2, *damage_mask.shape), np.uint8)
        for done_count, tile in enumerate(self.detector.tiles, 1):
            layers, _, colour_map = self._get_tile_layers(tile)
            window = colour_map.box
            y = np.arange(window.top, window.bottom, 2, dtype=np.float32)[:, None, None]
            x = np.arange(window.left, window.right, 2, dtype=np.float32)[:, None]
            similarity_term = _compute_similarity(colour_map.values, y, x, centres) @ similarity_weights[:, None]
            logits = project_maps(layers, layer_weights, tile, 1) + FeatureMap(
                similarity_term, window
            ).project_onto(None, tile)
            crack_logits, loss_logits = np.moveaxis(layers[0].values[..., :2], -1, 0)
            smoothed = cv2.GaussianBlur(logits[..., 0] + offset, (0, 0), _SMOOTHING_SIGMA)
            probabilities[:, *tile.slices] = quantize_probability(np.array([smoothed, crack_logits - loss_logits]))
            progress(done_count / len(self.detector.tiles))
        return probabilities

    def _sample_features(self, coordinates: np.ndarray, tiles: list[Box]) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each layer's values and the colours at `coordinates` (N, 2)."""
        samples: list[np.ndarray] = []
        for tile in tiles:
            layers, _, colour_map = self._get_tile_layers(tile)
            is_in_tile = ((coordinates >= tile[:2]) & (coordinates < tile[2:])).all(axis=1)
            maps = [*layers, colour_map]
            samples = samples or [np.empty((len(coordinates), item.values.shape[-1]), np.float32) for item in maps]
            for values, feature_map in zip(samples, maps, strict=True):
                values[is_in_tile] = feature_map.sample_points(coordinates[is_in_tile])
        return samples[:-1], samples[-1]

    def _compute_tile_layers(self, tile: Box) -> _TileLayers:
        features = self.detector.features.get_tile_features(tile)
        window, lab = features.window, features.colours.values
        half = cv2.pyrDown(lab)
        local_layers = [features.colours, FeatureMap(_describe_neighbourhood(half), window), *features.decoded]
        layers = [
            FeatureMap(self.detector.predict_tile(tile), tile),
            self.detector.features.get_context()[0],
            *local_layers,
        ]
        gains = [_LOGIT_GAIN, _CONTEXT_GAIN] + [1.0] * len(local_layers)
        if self._read_guide:
            guide = _LAB_RANGE * self._read_guide(window)
            half_guide = np.atleast_3d(cv2.pyrDown(guide))
            layers += [
                FeatureMap(blur(guide, 0.8), window),
                FeatureMap(_describe_neighbourhood(half_guide), window),
            ]
            gains += [_GUIDE_GAIN] * 2
            half = np.dstack([half, average_channels(half_guide)])
        return _TileLayers(layers, gains, FeatureMap(half, window))


def _describe_neighbourhood(colours: np.ndarray) -> np.ndarray:
    """Return (H, W, 3C + 2) for `colours` (H, W, C) in Lab units: blurs, their differences, and the roughness."""
    near, wide, wider = (blur(colours, sigma) for sigma in (1, 4, 8))
    residual = abs(colours - near)[..., 0]
    roughness = [np.log(blur(residual, sigma) + 0.3) for sigma in (1, 2.5)]
    return np.dstack([near, colours - wide, near - wider, *roughness])


def _compute_similarity(
    colours: np.ndarray, rows: np.ndarray, columns: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Return radial basis features (..., 2K) of `colours` (..., C) for `centres` (K, C + 2) with row and column.

    The first K compare colour alone. The others also compare position, so that a correction counts most where it
    is made.
    """
    centres = centres.astype(np.float32)
    scaled_colours = colours / np.float32(_COLOUR_SIGMA)
    centre_colours = centres[:, :-2] / np.float32(_COLOUR_SIGMA)
    colour_norms = np.square(scaled_colours).sum(axis=-1, keepdims=True) / 2
    centre_norms = np.square(centre_colours).sum(axis=1) / 2
    exponent = scaled_colours @ centre_colours.T - colour_norms - centre_norms
    y_weight, x_weight = (
        np.exp(-np.minimum(np.square((axis - centres[:, n]) / _SPATIAL_SIGMA) / 2, 25))
        for n, axis in ((-2, rows), (-1, columns))
    )
    colour_weight = np.exp(np.maximum(exponent, -25))  # any less would be a subnormal number, which is slow
    return np.concatenate([colour_weight, colour_weight * y_weight * x_weight], axis=-1)


def _compute_scales(values: np.ndarray) -> np.ndarray:
    """Return scales (C,) for `values` (N, C) that weight every layer equally, whatever its channel count."""
    return 1 / (values.std(axis=0) + 0.05 * values.std() + 1e-3) / np.float32(values.shape[1] ** 0.5)


class _ScribbleSamples(NamedTuple):
    coordinates: np.ndarray
    weights: np.ndarray
    """They sum to 1. A small scribble weighs nearly as much as a large one."""
    centre_indices: np.ndarray
    """Indices into `coordinates`, spread over the scribbles."""
    scribble_count: int


def _sample_scribbles(mask: np.ndarray, rng: np.random.Generator) -> _ScribbleSamples:
    """Sample the True pixels of `mask` (H, W)."""
    if not mask.any():
        return _ScribbleSamples(np.empty((0, 2), int), np.empty(0), np.empty(0, int), 0)
    count, component_ids = cv2.connectedComponents(mask.view(np.uint8))
    coordinates = np.argwhere(mask)
    scribble_ids = component_ids[*coordinates.T]
    sampling_weights = np.bincount(scribble_ids)[scribble_ids] ** -0.8
    chosen = rng.choice(len(coordinates), _MAX_SAMPLE_COUNT, p=sampling_weights / sampling_weights.sum())
    chosen, repeats = np.unique(chosen, return_counts=True)
    order = np.argsort(scribble_ids[chosen], kind="stable")
    by_scribble = order.repeat(repeats[order])
    quantile_positions = (np.arange(_MAX_CENTRE_COUNT) + 0.5) * len(by_scribble) / _MAX_CENTRE_COUNT
    centres = by_scribble[(quantile_positions).astype(int)]
    return _ScribbleSamples(coordinates[chosen], repeats / repeats.sum(), centres, count - 1)

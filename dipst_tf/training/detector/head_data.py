"""Labelled pixels for the detector's head, from real pictures and from simulated scenes."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dipst_tf.detection.features import ScanFeatures
from dipst_tf.detection.head import list_head_inputs
from dipst_tf.imaging.filters import compute_distance_to, dilate_square
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.training.detector.paint import jitter_colours
from dipst_tf.training.detector.sampler import RandomSampler
from dipst_tf.training.detector.scenes import sample_scene
from dipst_tf.training.detector.synthetic import SyntheticDataset, SyntheticExample, list_images, read_rgb

PAINTED_FEATURE = 1
"""This and the next four are the values of DATA/real/labels."""
LOSS_INTERIOR = 2
CRACK_LINE = 3
CRAQUELURE = 4
PLAIN_PAINT = 5
_PAINTED_FORM = 6  # from `_PAINTED_POLYGONS`
FOLDS = (
    ("invidia_wall", "apsara", "latour_face"),
    ("lust_wall", "queen", "latour_skull"),
    ("tanjore_a", "tower", "castle"),
)
"""Each real picture is scored by a head that saw no picture of its fold."""

# Model-labelled: whether each picture is free of cracks, and of losses, wherever no label says otherwise.
_UNLABELLED_IS_INTACT = {
    "apsara": (True, True),
    "castle": (True, True),
    "invidia_wall": (True, False),
    "latour_face": (False, True),
    "latour_skull": (False, True),
    "lust_wall": (True, False),
    "queen": (True, True),
    "tanjore_a": (True, False),
}
# Model-labelled outlines, as x and y, of worn forms that are paint: the jaws of two dragons.
_PAINTED_POLYGONS = {
    "invidia_wall": (
        (432, 373, 470, 368, 515, 361, 513, 402, 470, 406, 432, 412, 450, 392, 468, 386, 436, 381),
        (518, 363, 552, 360, 556, 376, 518, 386),
        (521, 390, 530, 390, 538, 404, 550, 404, 552, 414, 522, 422),
        (840, 503, 880, 532, 905, 520, 942, 520, 945, 545, 890, 553, 850, 532),
    )
}
_INTACT_MURALS = "frescoes/robe.jpg", "guides/drawings/mural_2.jpg"
_LABEL_MARGIN = 12  # pixels around a labelled loss that may still belong to it
_MIN_GROUND_RADIUS = 60  # pixels
_REAL_ZOOMS = 1, 0.55, 0.75, 1.3
_SMALL_SCENE_SIZE = 224  # pixels
_LARGE_SCENE_SIZE = 416  # pixels
_HARD_LOGIT = -2  # above it, an intact pixel is a hard negative for the U-Net


class Scene(NamedTuple):
    example: SyntheticExample
    sample_count: int
    sources: tuple[str, ...] = ()
    """The real pictures that it shows any part of."""
    feature_ids: np.ndarray | None = None
    """Int (H, W), above 0 on each labelled feature. A feature is sampled nearly equally, whatever its size."""
    form_mask: np.ndarray | None = None
    """Boolean (H, W), True at painted forms that are easily taken for losses."""


class LabelledPixels(NamedTuple):
    broad_inputs: np.ndarray
    fine_inputs: np.ndarray
    """(N, C) each, in float16."""
    damage: np.ndarray
    loss_mask: np.ndarray
    """Boolean (N, 2) each, as in a `SyntheticExample`."""


def list_scenes(data: Path, scene_count: int) -> Iterator[Callable[[], Scene]]:
    """Yield a function that makes each scene: the real pictures, then `scene_count` simulated ones."""
    labels = {path.stem: np.array(Image.open(path)) for path in list_images(data / "real" / "labels")}
    pictures = {name: read_rgb(data / "real" / "pictures" / f"{name}.png") for name in labels}
    for zoom in _REAL_ZOOMS:
        for name in pictures:
            yield functools.partial(_make_real_scene, name, pictures[name], labels[name], zoom)

    murals = [(name, pictures[name]) for name in pictures if all(_UNLABELLED_IS_INTACT.get(name, [False]))]
    murals = [(name, picture) for name, picture in murals if not (labels[name] == LOSS_INTERIOR).any()]
    murals += [("", read_rgb(data / name)) for name in _INTACT_MURALS if (data / name).exists()]
    scans = [("", read_rgb(path)) for path in list_images(data / "large")]
    grounds = [(name, _crop_ground(pictures[name], labels[name] == LOSS_INTERIOR)) for name in pictures]
    grounds = [(name, patch) for name, patch in grounds if len(patch) >= 2 * _MIN_GROUND_RADIUS]
    dataset = SyntheticDataset(data, _SMALL_SCENE_SIZE)
    paintings = [("", painting) for painting in dataset.paintings]

    def make_simulated_scene(index: int) -> Scene:
        if index % 5 < 2:
            return Scene(dataset[index], 60)
        sampler = RandomSampler(np.random.default_rng([2, index]), _LARGE_SCENE_SIZE)
        source, painting = sampler.choice(
            sampler.choice([paintings] * 7 + [murals or paintings] * 2 + [scans or paintings])
        )
        ground_source, patch = sampler.choice(grounds) if grounds and sampler.bernoulli(0.25) else ("", None)
        networks = dataset.networks if index % 5 == 2 else ()
        return Scene(sample_scene(painting, patch, networks, sampler), 140, (source, ground_source))

    for index in range(scene_count):
        yield functools.partial(make_simulated_scene, index)


def _crop_ground(picture: np.ndarray, loss_mask: np.ndarray) -> np.ndarray:
    """Return the largest square of `picture` (H, W, 3) that lies within `loss_mask` (H, W)."""
    distance = cv2.distanceTransform(np.pad(loss_mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    y, x = np.unravel_index(distance.argmax(), distance.shape)
    radius = max(int(distance.max()) - 1, 0)
    return picture[y - radius : y + radius, x - radius : x + radius]


def _make_real_scene(name: str, picture: np.ndarray, labels: np.ndarray, zoom: float) -> Scene:
    rgb, labels = picture / np.float32(255), labels.copy()
    for polygon in _PAINTED_POLYGONS.get(name, ()):
        cv2.fillPoly(labels, [np.reshape(polygon, (-1, 2))], _PAINTED_FORM)
    if zoom != 1:
        sampler = RandomSampler(np.random.default_rng([3, round(100 * zoom), *name.encode()]), 1)
        mirror = np.s_[:, :: sampler.choice([-1, 1])]
        interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        rgb = cv2.resize(jitter_colours(rgb[mirror], sampler), None, fx=zoom, fy=zoom, interpolation=interpolation)
        labels = cv2.resize(labels[mirror], rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    damage = np.dstack([labels == CRACK_LINE, labels == LOSS_INTERIOR])
    far_mask = compute_distance_to(damage.any(axis=-1)) > _LABEL_MARGIN * zoom
    intact_mask = np.isin(labels, (PAINTED_FEATURE, PLAIN_PAINT, _PAINTED_FORM))
    is_intact = np.array(_UNLABELLED_IS_INTACT.get(name, (False, False)))
    loss_mask = damage | intact_mask[..., None] | (far_mask[..., None] & is_intact)
    feature_ids = np.zeros(labels.shape, np.int32)
    for label in (PAINTED_FEATURE, LOSS_INTERIOR, CRACK_LINE, PLAIN_PAINT):
        _, ids = cv2.connectedComponents((labels == label).view(np.uint8))
        feature_ids += np.where(ids, ids + feature_ids.max(), 0)
    return Scene(SyntheticExample(rgb, damage, loss_mask), 1600, (name,), feature_ids, labels == _PAINTED_FORM)


def sample_labelled_pixels(scene: Scene, rng: np.random.Generator) -> LabelledPixels:
    """Sample the features of the scene's damage, the paint beside it, hard negatives and plain paint."""
    rgb, damage, loss_mask = scene.example
    features = ScanFeatures(to_uint8(rgb), tile_size=2 * max(rgb.shape))
    tile_features = features.get_tile_features(features.tiles[0])
    damage_mask = damage.any(axis=-1)
    intact_mask = loss_mask.any(axis=-1) & ~damage_mask
    logits = tile_features.logits.values[: len(rgb), : rgb.shape[1]]
    hard_mask = ((logits > _HARD_LOGIT) & loss_mask).any(axis=-1) & intact_mask
    strata = [(damage[..., 0], 0.2), (damage[..., 1], 0.3), (hard_mask, 0.25), (intact_mask, 0.3)]
    strata.append((dilate_square(damage_mask, 8) & intact_mask, 0.2))
    if scene.feature_ids is not None:
        sizes = np.bincount(scene.feature_ids.ravel())
        strata = [
            (hard_mask, 0.15),
            (intact_mask, 0.25),
            ((scene.feature_ids > 0) * sizes[scene.feature_ids] ** -0.7, 0.6),
        ]
    if scene.form_mask is not None:
        strata.append((scene.form_mask, 0.2))
    indices = []
    for weights, fraction in strata:
        candidates = np.flatnonzero(weights)
        count = min(round(fraction * scene.sample_count), len(candidates) // 3)
        if count:
            probabilities = weights.ravel()[candidates] / weights.sum()
            indices.append(rng.choice(candidates, count, p=probabilities))
    coordinates = np.column_stack(np.unravel_index(np.concatenate(indices), damage_mask.shape))
    broad_inputs, fine_inputs = (
        np.hstack([feature_map.sample_points(coordinates) for feature_map in maps]).astype(np.float16)
        for maps in list_head_inputs(features, tile_features)
    )
    return LabelledPixels(broad_inputs, fine_inputs, damage[*coordinates.T], loss_mask[*coordinates.T])

"""A picture as a stack of sparse layers, whose tiles are computed when a window first needs them."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple

import numpy as np

from dipst_tf.core.progress import ProgressCallback
from dipst_tf.imaging.colour import Encoding
from dipst_tf.imaging.regions import Box, find_bounding_box
from dipst_tf.treatment.parts import Mask, decode_values, make_damaged_record_error

_PATCH_SIZE = 256  # pixels


class Patch(NamedTuple):
    """Stored values (N, C) for the True pixels of `mask`, which covers `box`, in row-major order."""

    box: Box
    mask: np.ndarray
    values: np.ndarray

    def paste(self, pixels: np.ndarray, window: Box) -> None:
        """Write the values that lie in `window` to `pixels` (H, W, C), which covers it."""
        shared = self.box.expand(0, window)
        mask, values = self.mask, self.values
        if shared != self.box:
            inner = shared.relative_to(self.box)
            start = np.count_nonzero(mask[: inner.top])
            rows = mask[inner.top : inner.bottom]
            columns = np.nonzero(rows)[1]
            values = values[start : start + len(columns)][(columns >= inner.left) & (columns < inner.right)]
            mask = mask[inner.slices]
        pixels[shared.relative_to(window).slices][mask] = values

    def select_pixels(self, mask: np.ndarray) -> "Patch":
        """Return the part where the frame's boolean (H, W) `mask` is True."""
        selected = mask[self.box.slices]
        return Patch(self.box, self.mask & selected, self.values[selected[self.mask]])

    def read_from(self, pixels: np.ndarray) -> "Patch":
        """Return a patch of the same pixels, with their values in the frame's `pixels` (H, W, C)."""
        return self._replace(values=pixels[self.box.slices][self.mask])

    def replace_colours(self, rgb: np.ndarray, encoding: Encoding) -> "Patch":
        """Return a patch with the float colours `rgb` (N, 3). In CMYK, the present values give the black ink."""
        values = self.values.copy()
        if len(values):
            colours = encoding.from_rgb(rgb, values)
            values[:, : encoding.colour_count] = np.rint(colours) if values.dtype.kind == "u" else colours
        return self._replace(values=values)


def decode_patches(region: Mask, encoded_values: str, scan_pixels: np.ndarray) -> list[Patch]:
    """Split the values that are stored for `region` into patches, with the dtype of `scan_pixels` (H, W, C)."""
    if not region:
        return []
    box = region.box
    if box.expand(0, Box(0, 0, *scan_pixels.shape[:2])) != box:
        raise make_damaged_record_error("region")
    values = decode_values(encoded_values, (region.pixel_count, scan_pixels.shape[2]), scan_pixels.dtype)
    patches, offset = [], 0
    for top in range(box.top, box.bottom, _PATCH_SIZE):
        strip_mask = region.read(box._replace(top=top, bottom=min(top + _PATCH_SIZE, box.bottom)))
        tile_indices = np.flatnonzero(strip_mask) % box.width // _PATCH_SIZE
        strip_values, offset = values[offset : offset + len(tile_indices)], offset + len(tile_indices)
        if len(strip_values) != len(tile_indices):
            raise make_damaged_record_error("region")
        for index in np.flatnonzero(np.bincount(tile_indices)).tolist():
            mask = strip_mask[:, index * _PATCH_SIZE :][:, :_PATCH_SIZE]
            inner = find_bounding_box(mask)
            tile_box = inner.translate(top, box.left + index * _PATCH_SIZE)
            patches.append(Patch(tile_box, mask[inner.slices].copy(), strip_values[tile_indices == index]))
    return patches


def unite_patches(patches: Iterable[Patch], frame: Box) -> np.ndarray:
    """Return a boolean mask of the size of `frame`, True at the pixels of any patch."""
    mask = np.zeros((frame.height, frame.width), bool)
    for patch in patches:
        mask[patch.box.slices] |= patch.mask
    return mask


def compute_once[Value](function: Callable[..., Value], *arguments: Any) -> Callable[[], Value]:
    """Return a thread-safe function that calls `function` on first use, and then returns the same value."""
    lock, cached_function = threading.Lock(), functools.cache(lambda: function(*arguments))

    def get_value() -> Value:
        with lock:
            return cached_function()

    return get_value


LazyPatch = tuple[Box, Callable[[], Patch]]


@dataclasses.dataclass
class Layer:
    """What one step paints. Its tiles do not depend on any window, so a preview equals the file."""

    name: str
    tiles: Sequence[LazyPatch]
    """Later ones cover earlier ones."""
    hidden_mask: np.ndarray | None = None
    """Boolean (H, W), True where the scan shows in place of this layer and of all under it."""
    build_outcome: Callable[[Sequence[Patch]], Any] | None = None
    """Maps all the patches to the step's outcome."""
    thread_count: int = 1

    @classmethod
    def from_patches(cls, name: str, patches: Iterable[Patch]) -> "Layer":
        return cls(name, [(patch.box, compute_once(Patch, *patch)) for patch in patches])

    @functools.cached_property
    def _boxes(self) -> np.ndarray:
        return np.reshape([box for box, _ in self.tiles], (-1, 4))

    def render(self, window: Box) -> list[Patch]:
        """Return the patches that reach `window`."""
        is_reached = ((self._boxes[:, :2] < window[2:]) & (self._boxes[:, 2:] > window[:2])).all(axis=1)
        return [self.tiles[index][1]() for index in np.flatnonzero(is_reached).tolist()]

    def render_all(self, progress: ProgressCallback) -> list[Patch]:
        patches = []
        with ThreadPool(self.thread_count) as pool:
            for patch in pool.imap(lambda tile: tile[1](), self.tiles):
                patches.append(patch)
                progress(len(patches) / len(self.tiles))
        return patches

    def select_pixels(self, mask: np.ndarray) -> "Layer":
        """Return the part where the frame's boolean (H, W) `mask` is True."""
        tiles = [
            (box, compute_once(lambda render_tile: render_tile().select_pixels(mask), render_tile))
            for box, render_tile in self.tiles
            if mask[box.slices].any()
        ]
        hidden_mask = None if self.hidden_mask is None else self.hidden_mask & mask
        return dataclasses.replace(self, tiles=tiles, hidden_mask=hidden_mask)


class Picture:
    """`scan_pixels` (H, W, C) under `layers`. It can be sliced like an array, which gives a copy."""

    def __init__(self, scan_pixels: np.ndarray, layers: Sequence[Layer] = ()) -> None:
        self.scan_pixels, self.layers = scan_pixels, layers
        self.shape, self.dtype = scan_pixels.shape, scan_pixels.dtype

    def add_layer(self, layer: Layer) -> "Picture":
        return Picture(self.scan_pixels, [*self.layers, layer])

    def render(self, window: Box) -> np.ndarray:
        """Return the stored values (H, W, C) in `window`."""
        pixels = self.scan_pixels[window.slices].copy()
        for layer in self.layers:
            for patch in layer.render(window):
                patch.paste(pixels, window)
            if layer.hidden_mask is not None:
                np.copyto(pixels, self.scan_pixels[window.slices], where=layer.hidden_mask[*window.slices, None])
        return pixels

    def __getitem__(self, key: slice | tuple[slice, slice]) -> np.ndarray:
        slices = (key, slice(None)) if isinstance(key, slice) else key
        (top, bottom, _), (left, right, _) = (
            item.indices(size) for item, size in zip(slices, self.shape, strict=False)
        )
        return self.render(Box(top, left, bottom, right))

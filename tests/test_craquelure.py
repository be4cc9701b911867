"""Fading fine craquelure."""

from pathlib import Path

import numpy as np
from conftest import make_hole_mask
from PIL import Image
from psd_tools import PSDImage
from scipy import ndimage, spatial

import dipst_tf
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.regions import Box
from dipst_tf.retouching import craquelure
from dipst_tf.treatment.renderer import Renderer

SIZE = 192
LINE = make_hole_mask(SIZE, SIZE, np.s_[:, 94:98])


def make_paint():
    """Smooth paint with one bold painted line."""
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(SIZE, SIZE, 1)), (14, 14, 0))
    return np.where(LINE[..., None], (70, 40, 30), np.array([190, 150, 110]) + 500 * field).clip(0, 255)


def make_hairlines():
    """The coverage of Voronoi edges that are half a pixel wide, drawn here and not by the simulator."""
    seeds = np.random.default_rng(1).uniform(0, 3 * SIZE, (700, 2))
    distances, _ = spatial.KDTree(seeds).query(np.indices((3 * SIZE,) * 2).reshape(2, -1).T, 2)
    return (np.diff(distances) < 1.5).reshape(SIZE, 3, SIZE, 3).mean(axis=(1, 3))


PAINT = make_paint()
SCAN = np.uint8(PAINT * (1 - 0.45 * make_hairlines()[..., None]))


def measure_detail(pixels, region):
    grey = pixels.mean(axis=-1)
    return (grey - ndimage.gaussian_filter(grey, 2))[region].std()


def test_cracks_fade_evenly_and_in_proportion_and_a_painted_line_stays():
    full, half = (dipst_tf.restore(SCAN, craquelure=amount).pixels for amount in (1, 0.5))
    regions = [np.s_[top : top + 48, left : left + 64] for top in range(0, SIZE, 48) for left in (8, 116)]
    ratios = [measure_detail(full, region) / measure_detail(SCAN, region) for region in regions]
    assert max(ratios) < 0.5 and np.ptp(ratios) < 0.2
    np.testing.assert_allclose(half, (full + SCAN.astype(int)) / 2, atol=1)
    np.testing.assert_allclose(full[LINE].mean(axis=0), PAINT[LINE].mean(axis=0), atol=4)


def test_sound_paint_is_left_exactly_as_it_is():
    painting = np.uint8(PAINT + np.random.default_rng(2).normal(0, 2, (SIZE, SIZE, 1)))
    np.testing.assert_array_equal(dipst_tf.restore(painting, craquelure=1).pixels, painting)


def test_depth_and_tiles_change_next_to_nothing(monkeypatch):
    expected = dipst_tf.restore(SCAN, craquelure=1).pixels
    np.testing.assert_allclose(
        dipst_tf.restore(SCAN * np.uint16(257), craquelure=1).pixels / 257, expected, atol=0.6
    )
    monkeypatch.setattr("dipst_tf.retouching.craquelure._TILE_SIZE", 64)
    assert abs(dipst_tf.restore(SCAN, craquelure=1).pixels - expected.astype(int)).mean() < 0.1


def test_it_keeps_within_its_area_and_neither_changes_nor_reads_what_is_excluded():
    within, frame = (make_hole_mask(SIZE, SIZE, part) for part in (np.s_[:120], np.s_[:, :40]))
    scans = SCAN, SCAN * ~frame[..., None]
    first, second = (dipst_tf.restore(scan, craquelure=1, within=within, exclude=frame) for scan in scans)
    np.testing.assert_array_equal(first.lost, within & ~frame)
    np.testing.assert_array_equal(first.pixels[~first.lost], SCAN[~first.lost])
    np.testing.assert_array_equal(first.fills, second.fills)
    assert (first.pixels != SCAN).any()


def test_it_has_a_layer_of_its_own_and_is_not_counted_as_damage(files, dipst):
    Image.fromarray(SCAN).save("scan.png")
    loss = make_hole_mask(SIZE, SIZE)
    Image.fromarray(loss).save("loss.png")
    assert dipst("restore scan.png loss.png --method tv --craquelure 0.8 -o a.png")[0] == 0
    assert dipst("restore a.png --retouch dots -o b.png --layers --report")[0] == 0
    faded, result = (np.array(Image.open(name)) for name in ("a.png", "b.png"))
    np.testing.assert_array_equal(result[~loss], faded[~loss])
    layers = PSDImage.open("b.layers.psd")
    assert [layer.name for layer in layers] == ["Original", "Fill 1: tv", "Craquelure", "Presentation"]
    np.testing.assert_array_equal(np.array(layers[2].topil())[..., :3], faded)
    page = Path("b.png.html").read_text()
    assert "faded by 80%" in page and f"{loss.sum():,} pixels (3.14%) were filled" in page
    assert dipst("redo b.png.json")[0] == 0


def test_a_window_is_the_file_and_an_edit_recomputes_only_the_tiles_that_it_reaches(files, monkeypatch):
    for name, value in {"_TILE_SIZE": 192, "_TILE_MARGIN": 32}.items():
        monkeypatch.setattr(craquelure, name, value)
    Image.fromarray(np.tile(SCAN[:64], (1, 9, 1))).save("scan.png")
    scan = read_image("scan.png", "scan")
    scan.pixels[0, 50::192] = np.arange(9)[:, None]  # so that no two tiles are equal
    Image.fromarray(scan.pixels).save("scan.png")
    (faded := dipst_tf.restore("scan.png", craquelure=0.6)).save("a.png")

    craquelure.predict_window.cache_clear()
    renderer = Renderer(faded.record.treatment, scan)
    np.testing.assert_array_equal(renderer.render(Box(5, 7, 60, 150)), faded.pixels[5:60, 7:150])
    assert craquelure.predict_window.cache_info().misses == 7
    renderer.render_layers()
    dipst_tf.restore("a.png", craquelure=0.3)
    dipst_tf.restore("a.png", make_hole_mask(64, 9 * SIZE, np.s_[20:30, 90:100]), method="tv")
    assert craquelure.predict_window.cache_info().misses == 9 + 1

"""The five invariants of a treatment, over random sequences of every step's options, through each interface.

The steps and their options are read from `Treatment`, so a new one is tested without being named here.
"""

import contextlib
import html
import itertools
import typing
from pathlib import Path

import numpy as np
import pytest
from conftest import make_hole_mask
from PIL import Image
from project_client import GatedWorker, send_action
from test_craquelure import PAINT, SCAN

import dipst_tf
from dipst_tf.cli import run_command
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.metadata import is_reconstruction
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import EXCLUDED, LOSSES, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.pipeline.request import Request, StepOptions
from dipst_tf.projects import results
from dipst_tf.projects.repository import ProjectRepository
from dipst_tf.provenance.reading import find_record
from dipst_tf.treatment import inpainting, manners
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.renderer import Renderer
from dipst_tf.treatment.step import Edit

SHAPE = 96, 128
FRAME = Box(0, 0, *SHAPE)
DAMAGE = make_hole_mask(*SHAPE, np.s_[20:60, 10:50], np.s_[70:76, 60:120], np.s_[10:18, 70:80])
EXCLUSION = make_hole_mask(*SHAPE, np.s_[60:66, :40])
REGION = make_hole_mask(*SHAPE, np.s_[:, :100])  # it cuts a loss
PATCH = make_hole_mask(*SHAPE, np.s_[40:56, 40:58])
FIRST_FILL, SECOND_FILL = ("fill", 1), ("fill", 2)
VALUES_BY_METAVAR = {
    "0..1": [0, 0.4, 0.8, 1],
    "N[mm]|auto": ["3", "9", "auto"],
    "COLOUR|auto": ["tan", "#405060", "auto"],
}


def list_values(name):
    """Return values for a step's option, from its declaration. A new form of value needs a row above."""
    choices = typing.get_args(typing.get_args(StepOptions.model_fields[name].annotation)[0])
    is_literal = choices and all(isinstance(choice, str) for choice in choices)
    return list(choices) if is_literal else VALUES_BY_METAVAR[StepOptions.get_declarations()[name].metavar]


def edit_empty_treatment(name, value):
    """Return whether the option changes a treatment that has no settings, or None if it needs another option."""
    empty = Treatment(scan={"file": {"sha256": ""}})
    with contextlib.suppress(dipst_tf.InputError):
        return empty.edit_steps(Request(**{name: value}), Edit(Canvas(empty, read_image(SCAN, "scan")))) != empty
    return None


VALUES = {name: list_values(name) for name in StepOptions.model_fields}
REMOVALS = {
    name: next(value for value in VALUES[name] if edit_empty_treatment(name, value) is False) for name in VALUES
}
DEPENDENT_NAMES = [
    name for name in VALUES if any(edit_empty_treatment(name, value) is None for value in VALUES[name])
]


class PythonInterface:
    """Applies edits to the scan at `scan_path`. Each saves a result, whose path is `path`."""

    numbers = itertools.count()

    def __init__(self, scan_path):
        self.scan_path, self.path = scan_path, None

    def apply_edit(self, name, value):
        fills = {1: {"mask": "marks.png", "within": "region.png"}, 2: {"mask": "patch.png"}}
        self.apply_options(fills[value] | {"method": "tv"} if name == "fill" else {name: value})

    def apply_options(self, options):
        path = Path(f"{next(self.numbers)}.png")
        self.restore(options | ({"after": f"{self.path}.json"} if self.path else {}), path)
        self.path = path

    def restore(self, options, path):
        dipst_tf.restore(self.scan_path, **options).save(path)


class CommandInterface(PythonInterface):
    def restore(self, options, path):
        masks = [options.pop("mask")] if "mask" in options else []
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        if run_command(["restore", self.scan_path, *masks, *flags, "-o", str(path)]):
            raise dipst_tf.InputError("The command failed.", code="option_inapplicable")


class ProjectInterface:
    repository = None

    def __init__(self, scan_path):
        self.project = project = self.repository.create_project(Path(scan_path))
        for key in ("recipe", "patch_recipe"):
            project.set_option(key, "tv")
        project.edit_layer("marks", FRAME, np.where(EXCLUSION, EXCLUDED, DAMAGE * LOSSES))
        project.edit_layer("region", FRAME, REGION)

    def apply_edit(self, name, value):
        if (name, value) == SECOND_FILL:
            self.project.edit_layer("marks", FRAME, np.where(PATCH, LOSSES, self.project.layers["marks"].values))
            self.project.edit_layer("patch", FRAME, PATCH)
        action = ["restore", "patch"][value - 1] if name == "fill" else "edit"
        if send_action(self.project, action, key=name, value=value)["failed"]:
            raise dipst_tf.InputError(str(self.project.message), code=self.project.message.code)
        self.path = results.get_result_path(self.project, results.get_selected_number(self.project))


@pytest.fixture(params=[PythonInterface, CommandInterface, ProjectInterface])
def interface(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(manners, "_TILE_SIZE", 32)
    Path("marks.png").write_bytes(
        encode_mask_png(LabelMap(np.uint8(np.where(EXCLUSION, EXCLUDED, DAMAGE * LOSSES))))
    )
    for name, mask in {"region": REGION, "patch": PATCH}.items():
        Path(f"{name}.png").write_bytes(encode_mask_png(LabelMap.from_mask(mask)))
    with contextlib.closing(ProjectRepository(tmp_path / "projects")) as repository:
        repository.worker = GatedWorker()
        monkeypatch.setattr(ProjectInterface, "repository", repository)
        yield request.param


def draw_edits(rng, settings):
    """Return `settings` in a random order, except that an option follows those that it may depend on."""
    return sorted(settings.items(), key=lambda edit: (edit[0] in DEPENDENT_NAMES, rng.random()))


def draw_settings(rng):
    return {name: values[rng.integers(len(values))] for name, values in VALUES.items() if rng.random() < 0.8}


def apply_edits(interface, scan_path, edits, rng):
    """Apply the first fill, and then `edits` with the second fill among them. Return the result's path."""
    edits, session = list(edits), interface(scan_path)
    edits.insert(rng.integers(len(edits) + 1), SECOND_FILL)
    for name, value in (FIRST_FILL, *edits):
        try:
            session.apply_edit(name, value)
        except dipst_tf.InputError as error:
            assert name in DEPENDENT_NAMES and error.code == "option_inapplicable"
    return session.path


def read_pixels(path):
    return np.array(Image.open(path))


@pytest.mark.parametrize("seed", range(3))
def test_a_random_treatment_keeps_the_five_invariants(seed, interface, monkeypatch):
    rng = np.random.default_rng([seed, len(interface.__name__)])
    paint = (SCAN if seed % 4 else np.uint8(PAINT))[FRAME.slices]
    for name, tone in {"scan.png": 250, "dark.png": 5}.items():
        Image.fromarray(np.where((DAMAGE | EXCLUSION)[..., None], np.uint8(tone), paint)).save(name)
    settings, scan = draw_settings(rng), read_image("scan.png", "scan")
    inpainted, inpaint = [], inpainting.inpaint_image
    monkeypatch.setattr(inpainting, "inpaint_image", lambda *arguments: inpainted.append(inpaint(*arguments)))
    path = apply_edits(interface, "scan.png", draw_edits(rng, settings), rng)
    pixels, treatment = read_pixels(path), find_record(path).treatment
    assert len(inpainted) == 2  # no other edit reruns a fill

    # Order and removal: after other values, which are then replaced or removed, and in another order.
    edits = draw_edits(rng, draw_settings(rng)) + draw_edits(rng, REMOVALS | settings)
    np.testing.assert_array_equal(read_pixels(apply_edits(interface, "scan.png", edits, rng)), pixels)

    # One renderer.
    for _ in range(3):
        (top, bottom), (left, right) = (np.sort(rng.choice(size + 1, 2, replace=False)).tolist() for size in SHAPE)
        window = Box(top, left, bottom, right)
        np.testing.assert_array_equal(Renderer(treatment, scan).render(window), pixels[window.slices])

    # Only paint is read. Below full strength, a fill shows the damage by design.
    result = dipst_tf.restore("scan.png", after=f"{path}.json")
    is_blended = any(item.amount < 1 for item in treatment.presentation.strength)
    compared_mask = ~(DAMAGE | EXCLUSION) | (result.filled & (not is_blended))
    dark_path = apply_edits(interface, "dark.png", draw_edits(rng, settings), rng)
    np.testing.assert_array_equal(read_pixels(dark_path)[compared_mask], pixels[compared_mask])

    # Outcomes, not requests.
    result.save("filed.png", report=True)
    page = html.unescape(Path("filed.png.html").read_text())
    assert is_reconstruction(read_image(path, "result").metadata) == result.filled.any()
    for name, step in treatment.steps.items():
        without_step = Renderer(treatment.replace(**{name: type(step)()}), scan).render(FRAME)
        outcome, has_effect = step.outcome, (without_step != pixels).any()
        assert bool(outcome.label) == bool(outcome.account or outcome.regions) == has_effect
        assert has_effect or bool(outcome.notices) == (step.replace(outcome=type(step)().outcome) != type(step)())
        assert all(text in page for text in (*outcome.account, *(notice.text for notice in outcome.notices)))


@pytest.mark.parametrize("seed", range(4))
def test_one_request_gives_the_pixels_of_its_options_one_by_one(seed, files):
    rng = np.random.default_rng(seed)
    Image.fromarray(SCAN[FRAME.slices]).save("scan.png")
    session, accepted = PythonInterface("scan.png"), {}
    session.apply_options({"mask": DAMAGE, "method": "tv"})
    for name, value in draw_edits(rng, draw_settings(rng)):
        with contextlib.suppress(dipst_tf.InputError):
            session.apply_edit(name, value)
            accepted[name] = value
    expected = dipst_tf.restore("scan.png", DAMAGE, method="tv", **accepted).pixels
    np.testing.assert_array_equal(read_pixels(session.path), expected)

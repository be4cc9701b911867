"""Marks a project's damage: by hand, or from a proposal."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ImageColor

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import CRACKS, EXCLUDED, INTACT, LOSSES, LabelMap
from dipst_tf.projects import tasks
from dipst_tf.projects.drawing import Points, flood_select, rasterize_stroke, read_label_map, select_component
from dipst_tf.projects.project import Project
from dipst_tf.projects.proposals import Proposal, invert_labels
from dipst_tf.projects.pyramids import load_image_pyramid
from dipst_tf.projects.worker import Job

BRUSHES = {
    "loss": ("marks", LOSSES),
    "crack": ("marks", CRACKS),
    "exclude": ("marks", EXCLUDED),
    "erase": ("marks", INTACT),
    "damage": ("dabs", tasks.DAMAGE_SCRIBBLE),
    "sound": ("dabs", tasks.INTACT_SCRIBBLE),
    "undab": ("dabs", 0),
    "contour": ("sketch", 1),
    "colour": ("sketch", None),
    "unsketch": ("sketch", 0),
    "patch": ("patch", 1),
    "patch_contour": ("patch_sketch", 1),
    "region": ("region", 1),
    "source": ("source", 1),
}
_MAX_DABBED_AREA_RATIO = 20  # a dab on sound paint unmarks a whole loss of up to so many times its area


def get_damage_mask(label_map: np.ndarray) -> np.ndarray:
    """Return a boolean mask, True where `label_map` is a crack or a loss."""
    return LabelMap(label_map).damage_mask


def get_sketch_palette(project: Project) -> list[list[int]]:
    """The sketch's colours, from its value 1."""
    return project.metadata.get("inks", [[0, 0, 0]])


def apply_stroke(project: Project, brush: str, points: Points, width: float, colour: str = "#000000") -> None:
    """Paint one stroke of `brush` on that brush's layer."""
    name, value = BRUSHES[brush]
    if value is None:
        rgb = list(ImageColor.getrgb(colour))
        rgb = rgb if any(rgb) else [1, 1, 1]  # pure black is the contour's value
        if rgb not in (palette := get_sketch_palette(project)):
            if len(palette) == 255:
                raise InputError(
                    "A sketch holds 255 colours, and this one is full. Use one of them again.",
                    code="palette_full",
                    parameter="colour",
                    value=colour,
                )
            palette = [*palette, rgb]
            project.update_metadata(inks=palette)
        value = 1 + palette.index(rgb)
    box, stroke_mask = rasterize_stroke(points, width, project.frame)
    project.edit_layer(name, box, np.where(stroke_mask, np.uint8(value), project.layers[name].values[box.slices]))
    if brush == "sound":
        _unmark_dabbed_area(project, box, stroke_mask)
    _handle_layer_change(project, name)


def _unmark_dabbed_area(project: Project, box: Box, stroke_mask: np.ndarray) -> None:
    """Unmark the damage under `stroke_mask`, which covers `box`, and each small loss that it touches."""
    label_map = project.layers["marks"].values
    dabbed_mask = stroke_mask & get_damage_mask(label_map[box.slices])
    if not dabbed_mask.any():
        return
    _, loss_ids, statistics, _ = cv2.connectedComponentsWithStats((label_map == LOSSES).view(np.uint8))
    loss_ids = np.asarray(loss_ids, np.int32)
    is_unmarked = np.bincount(loss_ids[box.slices][dabbed_mask], minlength=len(statistics)) > 0
    is_unmarked &= statistics[:, cv2.CC_STAT_AREA] <= _MAX_DABBED_AREA_RATIO * np.count_nonzero(stroke_mask)
    is_unmarked[0] = False
    unmarked_mask = is_unmarked[loss_ids]
    unmarked_mask[box.slices] |= dabbed_mask
    project.edit_layer("marks", project.frame, label_map * ~unmarked_mask)


def toggle_loss(project: Project, point: tuple[float, float], revision: str, sensitivity: float) -> None:
    """Unmark the whole marked area at `point`, or else mark the one that the proposal `revision` has there."""
    label_map = project.layers["marks"].values
    marked_mask = select_component(label_map * (label_map != EXCLUDED), point)
    if marked_mask.any():
        return project.edit_layer("marks", project.frame, label_map * ~marked_mask)
    if revision:
        proposal = _get_proposal(project, revision)
        proposed = proposal.build_table(sensitivity)[proposal.layer.values]
        added_mask = select_component(proposed, point) & (label_map == INTACT)
        if added_mask.any():
            return _add_proposed_marks(project, proposal, np.where(added_mask, proposed, label_map))
    project.set_message("Nothing is marked or proposed there.")


def mark_similar_pixels(project: Project, point: tuple[float, float], tolerance: int) -> None:
    """Mark as a loss all that connects to `point` within `tolerance`."""
    label_map = project.layers["marks"].values
    selected_mask = flood_select(load_image_pyramid(project.scan)[0], label_map == EXCLUDED, point, tolerance)
    project.edit_layer("marks", project.frame, np.where(selected_mask, np.uint8(LOSSES), label_map))


def undo_or_redo(project: Project, *, back: bool) -> None:
    _handle_layer_change(project, project.undo_or_redo(back=back))


def clear_layer(project: Project, name: str) -> None:
    project.edit_layer(name, project.frame, np.zeros(project.shape, np.uint8))
    if name == "marks":
        project.update_metadata(detected_edits=[])
    _handle_layer_change(project, name)


def dilate_marks(project: Project) -> None:
    project.edit_layer("marks", project.frame, LabelMap(project.layers["marks"].values).dilate_damage(1).values)


def invert_marks(project: Project) -> None:
    project.edit_layer("marks", project.frame, invert_labels(project.layers["marks"].values))


def propose_mask(project: Project, path: Path, kind: str) -> Proposal:
    """Show a file's marks as the proposal. `kind` is "mask" or "exclusions"."""
    proposal = Proposal.from_label_map(kind, read_label_map(path, project.shape), path)
    set_proposal(project, proposal)
    return proposal


def invert_proposal(project: Project, revision: str) -> None:
    set_proposal(project, _get_proposal(project, revision).invert())


def start_detection(project: Project) -> None:
    """Propose the damage, as any dabs teach it, and within any region."""
    dabs, guide = project.layers["dabs"], None
    if project.options.detection_image == "guide" and project.metadata.get("guide"):
        if not dabs.counts[tasks.DAMAGE_SCRIBBLE]:
            raise InputError(
                "Dab on some of what the guide shows first, so that it can be learnt.",
                code="examples_missing",
                parameter="detection_image",
                value="guide",
            )
        guide = project.directory / project.metadata["guide"]["file"], project.metadata["guide"]["points"]

    def show_proposal(_: Job, sensitivity_map: np.ndarray) -> None:
        if not project.layers["region"].is_empty:
            sensitivity_map = sensitivity_map * (project.layers["region"].values > 0)
        set_proposal(project, proposal := Proposal("detection", sensitivity_map))
        if not proposal.compute_fraction(project.options.sensitivity):
            project.set_message("No damage was found. Raise the sensitivity, or dab on some.")

    title = "Finding the damage" if dabs.is_empty else "Learning from your dabs"
    scribbles = None if dabs.is_empty else dabs.values.copy()
    project.start_task(title, tasks.detect_preview, project.scan, scribbles, guide, on_success=show_proposal)


def accept_proposal(project: Project, revision: str, sensitivity: float, *, replace: bool = False) -> None:
    """Add the proposal `revision` at `sensitivity` to the marks. With `replace`, it replaces its kind.

    As on the command line, an exclusion overrides a loss.
    """
    proposal, label_map = _get_proposal(project, revision), project.layers["marks"].values
    proposed = proposal.build_table(sensitivity)[proposal.layer.values]
    if replace:
        label_map = label_map * ((label_map == EXCLUDED) != (proposal.kind == "exclusions"))
    is_proposed = (label_map == INTACT) | (proposed == EXCLUDED)
    _add_proposed_marks(project, proposal, np.where(is_proposed, proposed, label_map))
    discard_proposal(project, revision)


def discard_proposal(project: Project, revision: str) -> None:
    _get_proposal(project, revision)
    project.cancel_detection()  # or a dab that is still being learnt would bring it back
    set_proposal(project, None)


def set_proposal(project: Project, proposal: Proposal | None) -> None:
    project.proposal = proposal
    project.invalidate_overlay()


def were_marks_detected(project: Project) -> bool:
    """Return whether any of the marks came from detection."""
    return any(map(project.store.is_edit_applied, project.metadata.get("detected_edits", [])))


def _get_proposal(project: Project, revision: str) -> Proposal:
    if not project.proposal or project.proposal.revision != revision:
        raise InputError(
            "The proposal has changed or gone, so nothing was done. Look at it again.",
            code="stale",
            parameter="proposal",
            value=revision,
        )
    return project.proposal


def _add_proposed_marks(project: Project, proposal: Proposal, label_map: np.ndarray) -> None:
    previous_edit = project.store.get_last_edit()
    project.edit_layer("marks", project.frame, label_map)
    if proposal.kind == "detection" and (edit := project.store.get_last_edit()) != previous_edit:
        project.update_metadata(detected_edits=[*project.metadata.get("detected_edits", []), edit])


def _handle_layer_change(project: Project, layer: str | None) -> None:
    """After a dab, learn again if there is anything to learn or to correct."""
    has_detection = (project.proposal and project.proposal.kind == "detection") or project.is_detecting
    has_examples = project.layers["dabs"].counts[tasks.DAMAGE_SCRIBBLE]
    if layer == "dabs" and (has_examples or (has_detection and project.options.detection_image == "scan")):
        project.run_when_idle(lambda: start_detection(project))

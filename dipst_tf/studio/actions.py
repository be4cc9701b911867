"""What the page may ask a project to do."""

from collections.abc import Callable
from typing import Annotated, Any

import pydantic

from dipst_tf.core.errors import InputError
from dipst_tf.projects import archives, guidance, marking, results, runs
from dipst_tf.projects.project import IMAGE_ROLES, LAYER_NAMES, Project

Coordinate = Annotated[float, pydantic.Field(ge=-1e6, le=1e6)]


class Action(pydantic.BaseModel):
    do: str
    id: str = pydantic.Field(max_length=64)
    """An idempotency key: it is the same if the page retries."""
    brush: str = pydantic.Field("loss", pattern=f"^({'|'.join(marking.BRUSHES)})$")
    points: list[tuple[Coordinate, Coordinate]] = pydantic.Field([(0, 0)], min_length=1)
    width: float = pydantic.Field(1, ge=1, le=4000)
    colour: str = pydantic.Field("#000000", pattern="^#[0-9a-f]{6}$")
    tolerance: int = pydantic.Field(0, ge=0, le=255)
    layer: str = pydantic.Field("marks", pattern=f"^({'|'.join(LAYER_NAMES)})$")
    role: str = pydantic.Field("guide", pattern=f"^({'|'.join(IMAGE_ROLES)})$")
    pairs: list[Annotated[list[Coordinate], pydantic.Field(min_length=4, max_length=4)]] = []
    key: str = ""
    value: Any = None
    seen: Any = None
    amount: float = pydantic.Field(0, ge=0, le=1)
    # What the page showed. An action is refused if what it acts on has changed since.
    result: int = 0
    edit: int = 0
    proposal: str = ""
    sensitivity: float = pydantic.Field(0.5, ge=0, le=1)


_ACTIONS_ON_LAYERS = {"undo", "redo", "clear", "widen", "invert", "toggle", "restore", "patch", "fade"}


def apply_action(action: Action, project: Project) -> None:
    """Apply `action` atomically, and only once however often it is sent."""
    project.apply_once(action.id, lambda: _dispatch_action(action, project))


def _dispatch_action(action: Action, project: Project) -> None:
    handlers: dict[str, Callable[[], object]] = {
        "stroke": lambda: marking.apply_stroke(project, action.brush, action.points, action.width, action.colour),
        "select": lambda: marking.mark_similar_pixels(project, action.points[0], action.tolerance),
        "toggle": lambda: marking.toggle_loss(project, action.points[0], action.proposal, action.sensitivity),
        "undo": lambda: marking.undo_or_redo(project, back=True),
        "redo": lambda: marking.undo_or_redo(project, back=False),
        "clear": lambda: marking.clear_layer(project, action.layer),
        "widen": lambda: marking.dilate_marks(project),
        "invert": lambda: marking.invert_marks(project),
        "find": lambda: marking.start_detection(project),
        "accept": lambda: marking.accept_proposal(project, action.proposal, action.sensitivity),
        "replace": lambda: marking.accept_proposal(project, action.proposal, action.sensitivity, replace=True),
        "invert_proposal": lambda: marking.invert_proposal(project, action.proposal),
        "discard": lambda: marking.discard_proposal(project, action.proposal),
        "choose": lambda: project.set_option(action.key, action.value, action.seen),
        "rename": lambda: project.rename(str(action.value)),
        "remove": lambda: guidance.remove_input_image(project, action.role),
        "align": lambda: guidance.align_guide(project, action.pairs),
        "restore": lambda: runs.start_restoration(project),
        "patch": lambda: runs.start_patch(project, action.result),
        "retouch": lambda: runs.start_retouching(project, action.result, action.value),
        "fade": lambda: runs.start_fading(project, action.result, action.amount),
        "edit": lambda: runs.start_edit(project, action.result, action.key, action.value),
        "show": lambda: results.select_result(project, action.result),
        "keep": lambda: results.keep_result(project, action.result),
        "drop": lambda: results.drop_result(project, action.result),
        "pack": lambda: archives.start_archive(project, action.result),
        "cancel": project.cancel_task,
    }
    if action.do not in handlers:
        raise InputError(
            f"The studio has no action {action.do!r}. Reload the page.",
            code="invalid_value",
            parameter="do",
            value=action.do,
        )
    if action.do in _ACTIONS_ON_LAYERS:
        project.require_current_edit(action.edit)
    handlers[action.do]()

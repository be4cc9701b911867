"""Tells the user which classes of another tool's mask were taken, and asks about an "ignore" label."""

import logging
from typing import NamedTuple

from dipst_tf.core.messages import Message, Option
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.masks.class_ids import MAX_SMALL_ID
from dipst_tf.masks.classes import gather_colours
from dipst_tf.masks.labels import FIRST_CLASS, LabelMap, count_labels

_IGNORE_IDS = "255", "65535", "-1", "-100"  # what data sets write where nothing was labelled
_MIN_IGNORE_FRACTION = 0.15  # of the mask; less is taken for an outline or a class

log = logging.getLogger(__name__)


class ClassSummary(NamedTuple):
    """One class, or a range of ids."""

    name: str
    fraction: float
    """Of the mask's pixels."""
    has_small_ids: bool


def summarize_classes(mask_image: ImageData, label_map: LabelMap) -> list[ClassSummary]:
    """Return the marked classes of a mask that has several."""
    size = label_map.values.size
    if label_map.class_names:
        names = [name.removeprefix("class ") for name in label_map.class_names]
        return [
            ClassSummary(name, count / size, name.isdecimal() and int(name) <= MAX_SMALL_ID)
            for name, count in zip(names, count_labels(label_map.values)[FIRST_CLASS:], strict=False)
        ]
    ids = gather_colours(mask_image, label_map.values > 0)
    if not len(ids) or mask_image.metadata.palette is not None or (ids != ids[:, :1]).any():
        return []
    highest = ids.max()
    lower_ids = ids[ids[:, 0] < highest, 0]
    if not len(lower_ids):
        return []
    if f"{highest:g}" in _IGNORE_IDS and lower_ids.max() <= MAX_SMALL_ID:
        return [
            ClassSummary(f"{lower_ids.min():g} to {lower_ids.max():g}", len(lower_ids) / size, True),
            ClassSummary(f"{highest:g}", (len(ids) - len(lower_ids)) / size, False),
        ]
    return [ClassSummary(f"{lower_ids.min():g} to {highest:g}", len(ids) / size, False)]


def check_ignore_label(mask_image: ImageData, summaries: list[ClassSummary]) -> None:
    """Refuse to guess whether a large class such as 255, beside small ids, is damage or was left unlabelled."""
    for summary in summaries:
        others = [other for other in summaries if other is not summary]
        is_suspect = summary.name in _IGNORE_IDS and summary.fraction >= _MIN_IGNORE_FRACTION
        if is_suspect and others and all(other.has_small_ids for other in others):
            raise mask_image.make_error(
                f"The {mask_image.name} has the classes {_format_classes(summaries)}, "
                f'and {summary.name} may mean "ignore".',
                hint=(
                    "Choose the damage with ",
                    Option("classes"),
                    ", or take all with ",
                    Option("holes", "white"),
                    ".",
                ),
                code="ambiguous_ignore_label",
            )


def log_classes(mask_image: ImageData, summaries: list[ClassSummary], part_name: str) -> None:
    """Log that the classes in `summaries` are taken as `part_name`, such as "the loss"."""
    log.info(
        Message(
            f"Taking the classes {_format_classes(summaries)} of the {mask_image.name} as {part_name}.",
            code="classes_taken",
        )
    )


def _format_classes(summaries: list[ClassSummary]) -> str:
    return ", ".join(f"{summary.name} ({summary.fraction:.1%})" for summary in summaries)

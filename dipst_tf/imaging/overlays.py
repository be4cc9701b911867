"""Checks that an image which was drawn over the painting, such as a mask or a sketch, lines up with it."""

import logging

from dipst_tf.core.messages import Message
from dipst_tf.imaging.image_data import ImageData

_ORIENTATION_NAMES = {
    2: "mirrored left to right",
    3: "turned by 180°",
    4: "mirrored top to bottom",
    5: "mirrored and turned by 90°",
    6: "turned by 90° clockwise",
    7: "mirrored and turned by 90°",
    8: "turned by 90° anticlockwise",
}

log = logging.getLogger(__name__)


def check_overlay(overlay: ImageData, painting: ImageData, hint: str, *, is_as_displayed: bool = False) -> None:
    """Refuse an `overlay` of another size with `hint`, and warn if its EXIF orientation is not the painting's.

    Some tools ignore the orientation, and the overlay does not show which kind drew it, unless the caller knows
    that it `is_as_displayed`.
    """
    notice = ""
    if not is_as_displayed and overlay.metadata.applied_orientation != painting.metadata.applied_orientation:
        notice = "".join(
            f"The {image.name} was {_ORIENTATION_NAMES[orientation]}, as its EXIF orientation {orientation} says. "
            for image in (painting, overlay)
            if (orientation := image.metadata.applied_orientation) != 1
        )
    overlay.require_size_of(painting, notice + hint)
    if notice:
        log.warning(
            Message(
                f"{notice}The {overlay.name} is applied to the painting as displayed.",
                hint=("If it was drawn on the stored pixels, turn it in the same way and run again.",),
                code="scan_turned",
            )
        )

"""Renders messages in terms of the page's controls."""

import re
from pathlib import Path

from dipst_tf.core.messages import Message, Option, format_option_name

# The page knows a method only by its title, so these replace the cause too.
_TEXTS_BY_CODE = {
    "variants_unsupported": "This method has only one fill to give. Set Variants to 1.",
    "style_unsupported": "This method takes no style picture. Choose DIP-ST, or remove the picture.",
    "guidance_unsupported": "This method takes no guide or sketch. Choose Standard, or remove them.",
    "source_unsupported": "This method takes no source of texture. Choose Standard, or clear the source.",
}
_HINTS_BY_CODE = {
    "registration_failed": "If it does show it, press Match points.",
    "registration_ambiguous": "Press Match points.",
    "damaged_rim": "To fill it too, press Widen.",
    "source_empty": "Brush a wider source, on intact paint.",
    "frame_too_large": "Choose Standard.",
    "diverged": "Try another seed or method.",
    "resolution_unknown": "Give the pixels to an inch, under Restore or Download.",
    "no_valid_pixels": "Mark or exclude less.",
}


def format_for_page(message: Message | str, repository_directory: Path) -> str:
    """Return `message` with the page's own hint, and with each file in a project by its name alone."""
    if isinstance(message, Message):
        if message.code in _TEXTS_BY_CODE:
            return _TEXTS_BY_CODE[message.code]
        hint = message.hint
        if message.code in _HINTS_BY_CODE:
            hint = (_HINTS_BY_CODE[message.code],)
        elif any(isinstance(part, Option) for part in hint):  # the page has no control for it
            hint = ()
        message = Message(*message.cause, hint=hint).render(format_option_name)
    project_prefix = re.escape(str(repository_directory)) + r"[/\\][^/\\]+[/\\](?:[\w.]+[/\\])*"
    return re.sub(project_prefix, "", message)

"""Messages as data, so that each interface names an option in its own way."""

import logging
from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """A reference to a user's option, by its name in the Python API, with an optional suggested value."""

    name: str
    value: object = None


MessagePart = str | Option
OptionFormatter = Callable[[Option], str]


def format_python_option(option: Option) -> str:
    """Return `option` as a keyword argument, such as holes='white'."""
    return f"{option.name}=" + ("" if option.value is None else repr(option.value))


def format_option_name(option: Option) -> str:
    """Return `option` as the label of a control, such as Lacuna size."""
    return option.name.replace("_", " ").capitalize()


class Message:
    """One line for a user. `str` gives its form for the Python API.

    Args:
        cause: The parts of what happened.
        hint: The parts of what to do about it.
        code: Identifies the condition, so that an interface can give its own hint.
    """

    def __init__(self, *cause: MessagePart, hint: tuple[MessagePart, ...] = (), code: str | None = None) -> None:
        self.cause, self.hint, self.code = cause, hint, code

    def __str__(self) -> str:
        return self.render(format_python_option)

    def render(self, format_option: OptionFormatter) -> str:
        """Join the cause and the hint, with each option as `format_option` names it."""
        parts = (*self.cause, " ", *self.hint) if self.hint else self.cause
        return "".join(format_option(part) if isinstance(part, Option) else part for part in parts)


def get_log_message(record: logging.LogRecord) -> Message:
    """Return the `Message` that was logged, or one with the record's plain text."""
    return record.msg if isinstance(record.msg, Message) else Message(record.getMessage())

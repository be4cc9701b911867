"""The errors that users are expected to read."""

from pathlib import Path

from dipst_tf.core.messages import Message, MessagePart, Option


class DipstError(Exception):
    """A failure with a one-line message that gives its cause and how to resolve it.

    Attributes:
        message: The text, with its options as data.
        code: Identifies the condition, or is None.
        parameter: The option or input that was refused. By default, the first option that the message names.
        value: The value that was refused, or None.
    """

    def __init__(
        self,
        *cause: MessagePart,
        hint: tuple[MessagePart, ...] = (),
        code: str | None = None,
        parameter: str | None = None,
        value: object = None,
    ) -> None:
        self.message = Message(*cause, hint=hint, code=code)
        self.code, self.value = code, value
        option_names = (part.name for part in (*cause, *hint) if isinstance(part, Option))
        self.parameter = parameter or next(option_names, None)
        super().__init__(str(self.message))


class InputError(DipstError, ValueError):
    """A file, array or setting cannot be used as given. It always has a `code`."""


class DivergedError(DipstError, ArithmeticError):
    """The optimiser diverged, so there is no image to return."""


def make_value_error(parameter: str, value: object, requirement: str) -> InputError:
    """Return the error for an option whose `value` does not meet `requirement`."""
    return InputError(
        Option(parameter), f" cannot be {value!r}: {requirement}.", code="invalid_value", value=value
    )


def make_inapplicable_error(parameter: str, reason: str, value: object = None) -> InputError:
    """Return the error for an option that would have no effect."""
    return InputError(
        Option(parameter),
        f" cannot apply: {reason}.",
        hint=("Leave it out.",),
        code="option_inapplicable",
        value=value,
    )


def make_output_error(path: Path, text: str, code: str) -> InputError:
    """Return the error for an output `path` that cannot be written."""
    return InputError(text, code=code, parameter="output", value=path)


def describe_error(error: Exception) -> Message:
    """Return a one-line message for any exception."""
    if isinstance(error, DipstError):
        return error.message
    if is_out_of_memory(error):
        return Message("Memory ran out. Close other programs, or work on a part of the scan.")
    return Message(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is an allocation failure of Python, TensorFlow or OpenCV."""
    # TensorFlow's and OpenCV's errors are matched by text, since those libraries may not be imported.
    return isinstance(error, MemoryError) or any(
        marker in repr(error) for marker in ("ResourceExhaustedError", "Insufficient memory")
    )

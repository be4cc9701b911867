"""Declares an option once, with its type, range and help. Every interface derives from the declaration."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pydantic
from pydantic.fields import FieldInfo

from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.imaging.files import ImageSource, get_source_path

ImageInput = pydantic.SkipValidation[ImageSource | None]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]


class Declaration(NamedTuple):
    metavar: str | None
    """The value's form in `--help`."""
    role: str | None
    """For an input file, its name in a record and in `dipst redo --input`."""
    per_painting: bool
    """Whether a directory of paintings may have a directory of these files."""


def declare_option(
    description: str,
    metavar: str | None = None,
    *,
    default: Any = None,
    role: str | None = None,
    per_painting: bool = True,
    **bounds: Any,
) -> Any:
    """Return a field of an `Options` class. `bounds` are pydantic's, such as `ge`."""
    field = pydantic.Field(default, description=description, **bounds)
    field.metadata.append(Declaration(metavar, role, per_painting))
    return field


def get_declaration(field: FieldInfo) -> Declaration | None:
    """Return the field's declaration, or None if users do not set the field."""
    return next((item for item in field.metadata if isinstance(item, Declaration)), None)


class Options(pydantic.BaseModel, frozen=True, arbitrary_types_allowed=True, extra="forbid", defer_build=True):
    """A group of options. A value that is out of range raises an InputError that names it."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None
            if problem["type"] == "extra_forbidden":
                raise TypeError(f"There is no option {problem['loc'][0]!r}.") from None
            raise make_value_error(str(problem["loc"][0]), problem["input"], problem["msg"]) from error

    @classmethod
    def get_declarations(cls) -> dict[str, Declaration]:
        return {name: item for name, field in cls.model_fields.items() if (item := get_declaration(field))}

    def select_given(self, *groups: type["Options"]) -> dict[str, Any]:
        """Return the options of `groups` that are not at their defaults."""
        defaults = {name: field.default for group in groups for name, field in group.model_fields.items()}
        return {
            name: value
            for name, default in defaults.items()
            if (value := getattr(self, name)) is not None and (default is None or value != default)
        }

    @property
    def sources(self) -> dict[str, ImageSource]:
        """The input files and arrays that were given, by their roles."""
        declarations = self.get_declarations().items()
        return {
            item.role: source
            for name, item in declarations
            if item.role and (source := getattr(self, name)) is not None
        }

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The input files, which must never be overwritten."""
        return tuple(filter(None, map(get_source_path, self.sources.values())))

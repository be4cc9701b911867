"""Options that several commands share, and those that derive from the steps' declarations."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from dipst_tf.pipeline.request import Request

Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
]
Holes = Annotated[
    str | None,
    typer.Option(metavar="white|black", help="The tone that marks the loss, if the mask is unclear."),
]
Size = Annotated[
    int | None,
    typer.Option(min=16, max=4096, metavar="PX", help="First crop and resize the paintings to this square."),
]
Force = Annotated[
    bool,
    typer.Option("--force", help="Replace an existing output. Inputs and edited sidecars are never replaced."),
]


def take_options(names: Sequence[str], **help_texts: str) -> Callable[[Callable], Callable]:
    """Replace a command's `**options` by the declared options `names`. `help_texts` replaces their help."""

    def decorate(command: Callable) -> Callable:
        signature = inspect.signature(command, eval_str=True)
        parameters = list(signature.parameters.values())[:-1]
        position = next(index for index, item in enumerate(parameters) if item.kind == item.KEYWORD_ONLY)
        parameters[position:position] = [_build_parameter(name, help_texts.get(name)) for name in names]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {item.name: item.annotation for item in parameters}
        return command

    return decorate


def _build_parameter(name: str, help_text: str | None) -> inspect.Parameter:
    field, declaration = Request.model_fields[name], Request.get_declarations()[name]
    types = list(_flatten_types(field.annotation))
    choices = [item for item in types if isinstance(item, str)]
    if declaration.role or Path in types:
        value_type: Any = Path
    else:
        value_type = str if str in types or choices else next(item for item in (bool, float, int) if item in types)
    flag, metavar = f"--{name.replace('_', '-')}", declaration.metavar or "|".join(choices) or None
    annotation: Any = Annotated[
        value_type | None, typer.Option(flag, metavar=metavar, help=help_text or field.description)
    ]
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if field.default == () else field.default,
        annotation=Assignments if name == "overrides" else annotation,
    )


def _flatten_types(annotation: Any) -> Iterator[Any]:
    """Yield the leaves of a type annotation. Those of a `Literal` are its values."""
    if not (arguments := get_args(annotation)):
        yield annotation
    for argument in arguments:
        yield from _flatten_types(argument)

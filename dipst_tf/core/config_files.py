"""Finding, reading and checking YAML configs, for restoring and for training alike."""

import difflib
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import yaml
from pydantic import Field

from dipst_tf.core.errors import InputError
from dipst_tf.core.resources import find_shipped_directory

FORMAT_VERSION = 1
_MAX_BYTES = 2**16
_MAX_NESTING_DEPTH = 8
_MAX_ALIAS_COUNT = 8

Weight = Annotated[float, Field(ge=0)]
Channels = Annotated[int, Field(ge=1, le=1024)]
Precision = Literal["auto", "float32", "bfloat16"]


class Config(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    version: int
    seed: int = Field(ge=0, lt=2**32)

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: object) -> object:
        if isinstance(value, bool):  # YAML reads `no` and `off` as False, which would validate as 0
            raise ValueError("no setting is true or false")
        return value

    @classmethod
    def from_values(cls, values: Mapping[str, Any], config_name: str) -> Self:
        """Validate `values`, or raise an InputError that names the key and `config_name`."""
        for key in values:
            if key not in cls.model_fields:
                raise InputError(
                    f"Unknown setting {key!r} for {config_name}. {suggest_choice(key, cls.model_fields)}",
                    code="setting_unknown",
                    parameter=str(key),
                    value=values[key],
                )
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            reason = problem["msg"].removeprefix("Value error, ")
            raise InputError(
                f"Setting {key} cannot be {reprlib.repr(values[key])}: {reason}.",
                code="invalid_value",
                parameter=key,
                value=values[key],
            ) from error


def read_shipped_config(name: str) -> dict[str, Any]:
    """Return the keys of the shipped config with the file name `name`, merged over its `base`."""
    return read_config(_list_shipped_configs()[name], {})


def read_config(config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a config file or a shipped config, merged over its `base` and under `overrides`."""
    values = (_read_config_file(_find_config_file(config)) if config else {}) | dict(overrides)
    check_version(values.get("version", FORMAT_VERSION), FORMAT_VERSION, "The config")
    if base := values.pop("base", None):
        if str(base) not in _list_shipped_configs():
            raise InputError(
                f"The base {base} is not a shipped recipe. {suggest_choice(base, _list_shipped_configs())}",
                code="config_not_found",
                parameter="base",
                value=base,
            )
        return read_config(_list_shipped_configs()[base], values)
    return values


def check_version(version: object, max_version: int, source_name: str) -> None:
    """Refuse a stored format `version` outside 1 to `max_version`. The spellings 1, 1.0 and "1" are equal."""
    if not (match := re.fullmatch(r"(\d{1,9})(\.0*)?", str(version).strip())) or not int(match[1]):
        raise InputError(
            f"{source_name} has version {reprlib.repr(version)}, which is not a positive integer. "
            f"This release writes {max_version}.",
            code="version_invalid",
            parameter="version",
            value=version,
        )
    if int(match[1]) > max_version:
        raise InputError(
            f"{source_name} is in format {match[1]}, and this release reads up to {max_version}. "
            "Upgrade dipst-tf.",
            code="version_unsupported",
            parameter="version",
            value=version,
        )


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings whose values are YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(
                f"--set takes KEY=VALUE, not {assignment!r}.",
                code="invalid_value",
                parameter="overrides",
                value=assignment,
            )
        overrides[key.strip()] = _parse_yaml(value, f"--set {key.strip()}", "overrides", assignment)
    return overrides


def _list_shipped_configs() -> dict[str, Path]:
    directory = find_shipped_directory("configs")
    return {path.name: path for path in sorted(directory.glob("*.yaml"))}


def _find_config_file(config: str | os.PathLike[str]) -> Path:
    if Path(config).is_file():
        return Path(config)
    name = os.fspath(config).removesuffix(".yaml") + ".yaml"
    shipped_configs = _list_shipped_configs()
    if name not in shipped_configs:
        raise InputError(
            f"Config {config} is neither a file nor a recipe. {suggest_choice(name, shipped_configs)}",
            code="config_not_found",
            parameter="config",
            value=config,
        )
    return shipped_configs[name]


def _read_config_file(path: Path) -> dict[str, Any]:
    try:
        values = _parse_yaml(_read_bounded(path), str(path), "config", path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.", code="file_unreadable", parameter="config", value=path
        ) from error
    if not isinstance(values, dict):
        raise InputError(
            f"{path} must hold `key: value` lines.", code="config_invalid", parameter="config", value=path
        )
    return values


def _read_bounded(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_BYTES + 1)


def _parse_yaml(text: str | bytes, source: str, parameter: str, value: object) -> Any:
    """Parse `text`. Errors call it `source`, and carry `parameter` and `value`."""
    if len(text) > _MAX_BYTES:
        raise InputError(
            f"{source} is over {_MAX_BYTES >> 10} kB, the limit for a config.",
            code="config_invalid",
            parameter=parameter,
            value=value,
        )
    try:
        depth = alias_count = 0
        for event in yaml.parse(text):  # before anything is built, since each alias can multiply the size
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            alias_count += isinstance(event, yaml.AliasEvent)
            if depth > _MAX_NESTING_DEPTH or alias_count > _MAX_ALIAS_COUNT:
                raise ValueError(
                    f"a config nests at most {_MAX_NESTING_DEPTH} deep, with at most {_MAX_ALIAS_COUNT} aliases"
                )
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last three from dates and tags
        raise InputError(
            f"{source} is not valid YAML: {' '.join(str(error).split())}",
            code="config_invalid",
            parameter=parameter,
            value=value,
        ) from error


def suggest_choice(word: object, choices: Iterable[str]) -> str:
    """Return a sentence that names the choice nearest to `word`, or else all `choices`."""
    keys_by_paper_symbol = {"beta": "style_weight", "lambda": "tv_weight", "lr": "learning_rate"}
    matches = difflib.get_close_matches(keys_by_paper_symbol.get(str(word), str(word).lower()), choices, n=1)
    return f"Did you mean {matches[0]!r}?" if matches else f"Choose from {', '.join(choices)}."

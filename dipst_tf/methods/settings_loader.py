"""Merges a method's shipped config, a user's config and overrides into settings."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from dipst_tf.core.config_files import read_config, read_shipped_config
from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.core.messages import Option
from dipst_tf.core.settings import DipstSettings, PaperSettings, Settings, SynthesisSettings
from dipst_tf.methods.migrations import migrate_settings
from dipst_tf.methods.registry import METHODS, find_method, get_method_spec

MAX_VARIANT_COUNT = 16
_DEFAULT_METHOD = "synthesis"
_OPTIMIZER_KEYS = (DipstSettings.model_fields | PaperSettings.model_fields).keys() - SynthesisSettings.model_fields
# The methods that take another's config, since they build on it.
_DERIVED_METHODS = {"synthesis": ("dipst", "hybrid"), "dipst": ("dip", "hybrid")}


def load_settings(
    method: str | None = None,
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    seed: int | None = None,
    model: str | os.PathLike[str] | None = None,
    server: str | None = None,
    needs_optimizer: bool = False,
) -> Settings:
    """Return the settings.

    `seed`, `model` and `server` take precedence, then `overrides`, `config` and the shipped config.
    `needs_optimizer` is True for a style image or a history. It makes dipst the default, and the hybrid optimise.
    """
    named_settings = {"seed": seed, "model": model and os.fspath(model), "server": server}
    overrides = dict(overrides or {}) | {key: value for key, value in named_settings.items() if value is not None}
    given_values = migrate_settings(read_config(config, overrides)) | {
        key: value for key, value in overrides.items() if key != "base"
    }
    if "architecture" in given_values:
        raise InputError(
            "That config is for `dipst train`.",
            hint=("To restore with a GAN, use ", Option("method", "gan"), " and ", Option("model"), "."),
            code="training_config",
            value=config,
        )
    generator_keys = [key for key in ("model", "server") if key in given_values]
    has_other_keys = bool(given_values.keys() - SynthesisSettings.model_fields.keys())
    implied_method = "dipst" if needs_optimizer or has_other_keys else _DEFAULT_METHOD
    configured_method = given_values.get("method", method or ("gan" if generator_keys else implied_method))
    method = find_method(method or configured_method).name
    if configured_method != method and method not in _DERIVED_METHODS.get(str(configured_method), ()):
        text = f"The config is for method {configured_method}, not {method}. Leave one of the two out."
        raise InputError(text, code="method_conflict", parameter="method", value=method)
    for key in generator_keys:
        if method not in (
            supporting_methods := [spec.name for spec in METHODS if key in spec.settings.model_fields]
        ):
            text = f"Only method {' or '.join(supporting_methods)} takes a {key}. Leave out one of the two."
            raise InputError(text, code="method_conflict", parameter=key, value=given_values[key])

    if method == _DEFAULT_METHOD and (optimizer_keys := _OPTIMIZER_KEYS & given_values.keys()):
        raise InputError(
            f"Method {method} has no optimiser, so it takes no {min(optimizer_keys)}.",
            hint=("Use ", Option("method", "dipst"), "."),
            code="optimizer_missing",
            value=method,
        )
    spec = find_method(method, given_values.get("scope"))
    config_name = "dipst.yaml" if method == "hybrid" and needs_optimizer else spec.config_name
    values = read_shipped_config(config_name) | given_values | {"method": method}
    if method == "dip":
        if overrides.get("style_weight"):
            text = "Method dip has no style term. Use method dipst with config dipst_paper.yaml."
            raise InputError(
                text, code="style_unsupported", parameter="style_weight", value=overrides["style_weight"]
            )
        values["style_weight"] = 0
    return spec.settings.from_values(values, spec.config_name)


def derive_variant_settings(settings: Settings, count: int) -> list[Settings]:
    """Return `count` copies of `settings` with consecutive seeds."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_VARIANT_COUNT:
        raise make_value_error("variants", count, f"it takes 1 to {MAX_VARIANT_COUNT}")
    if count > 1 and not get_method_spec(settings).takes_variants:
        raise InputError(
            f"Method {settings.method} has only one fill to give.",
            hint=("Leave ", Option("variants"), " out."),
            code="variants_unsupported",
            value=count,
        )
    return [settings.model_copy(update={"seed": (settings.seed + index) % 2**32}) for index in range(count)]

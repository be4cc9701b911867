"""Upgrades the settings in stored configs and records."""

from collections.abc import Mapping
from typing import Any

_RETIRED_KEYS = "optimised_depth", "optimised_pixels"


def migrate_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored `values` without the keys that once chose between synthesis and the optimiser."""
    return {key: value for key, value in values.items() if key not in _RETIRED_KEYS}

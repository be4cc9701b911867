"""The files that come with the package."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def find_shipped_directory(name: str) -> Path:
    """Return "configs" or "examples", which lie inside the package in a wheel and beside it in a clone."""
    return PACKAGE_DIRECTORY / name if (PACKAGE_DIRECTORY / name).is_dir() else PACKAGE_DIRECTORY.parent / name

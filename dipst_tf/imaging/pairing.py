"""Finding the images in a directory, and pairing them with another directory's by name."""

import collections
import logging
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from dipst_tf.core.errors import InputError
from dipst_tf.imaging.files import READABLE_SUFFIXES

_SEPARATORS = "_- ."
# Files that are skipped without a warning.
_DOCUMENT_SUFFIXES = ".json", ".html", ".txt", ".md", ".csv", ".xmp", ".xml", ".db", ".ini"

log = logging.getLogger(__name__)


def find_files(directory: Path) -> list[str]:
    """Return the relative paths of all files under `directory`, except hidden ones.

    No directory is entered twice.
    """
    root, names = directory.resolve(), []
    visited: set[Path] = set()
    for parent, subdirectories, files in os.walk(directory, followlinks=True):
        child_names = []
        for child in sorted(Path(parent, name) for name in subdirectories if not name.startswith(".")):
            target = child.resolve()
            is_cycle = child.is_symlink() and (target.is_relative_to(root) or root.is_relative_to(target))
            if not is_cycle and target not in visited:
                visited.add(target)
                child_names.append(child.name)
        subdirectories[:] = child_names
        names += [
            Path(parent, name).relative_to(directory).as_posix() for name in files if not name.startswith(".")
        ]
    return sorted(names)


def find_images(
    directory: Path, *, excluded_directories: Iterable[Path] = (), warn_about_others: bool = False
) -> list[str]:
    """Return the relative paths of the readable images under `directory` and outside `excluded_directories`."""
    root = directory.resolve()
    excluded_roots = [other.resolve() for other in excluded_directories if other.resolve().is_relative_to(root)]
    names = [name for name in find_files(directory) if not any(map((root / name).is_relative_to, excluded_roots))]
    others = [name for name in names if Path(name).suffix.lower() not in (*READABLE_SUFFIXES, *_DOCUMENT_SUFFIXES)]
    if others and warn_about_others:
        log.warning("Left out of %s, as no readable kind of image: %s.", directory, ", ".join(others))
    return [name for name in names if Path(name).suffix.lower() in READABLE_SUFFIXES]


def normalize_name(name: str) -> str:
    """Return a key that ignores the suffix, the letter case and the Unicode normalisation of `name`."""
    return unicodedata.normalize("NFC", Path(name).with_suffix("").as_posix()).casefold()


def remove_role_suffix(name: str, role: str) -> str | None:
    """Return the normalised `name` without an ending such as _mask for the role "mask", or None if it has none."""
    key = normalize_name(name)
    return key[: -len(role) - 1] if key.endswith(tuple(separator + role for separator in _SEPARATORS)) else None


class FilenameIndex:
    """Finds the file that belongs to a painting: it has the painting's name, with an optional role suffix."""

    def __init__(
        self, directory: Path, names: Iterable[str], role: str = "mask", *, requires_suffix: bool = False
    ) -> None:
        """Set `requires_suffix` if the files share a directory with the paintings."""
        self.directory = directory
        self._names_by_key = collections.defaultdict[str, list[str]](list)
        self._names = list(names)
        # The role's own suffix takes precedence, so that masks and exclusions may share a directory.
        own_keys = {name: remove_role_suffix(name, role) for name in self._names}
        claimed_keys = set(own_keys.values()) if role != "mask" else set()
        for name, own_key in own_keys.items():
            other_keys = {remove_role_suffix(name, "mask"), None if requires_suffix else normalize_name(name)}
            for key in {own_key} | (other_keys - claimed_keys):
                if key is not None:
                    self._names_by_key[key].append(name)

    def find_match(self, painting: str) -> Path | None:
        """Return the file for the relative path `painting`, or None. Several matches are an InputError."""
        matches = self._names_by_key.get(normalize_name(painting), [])
        if len(matches) > 1:
            text = f"Both {matches[0]} and {matches[1]} could go with {painting}. Remove one."
            raise InputError(text, code="name_ambiguous", parameter="painting", value=painting)
        return self.directory / matches[0] if matches else None

    def list_unpaired(self, paintings: Iterable[str]) -> list[str]:
        """Return the files that belong to none of `paintings`."""
        paired = {name for painting in paintings for name in self._names_by_key.get(normalize_name(painting), [])}
        return [name for name in self._names if name not in paired]


def find_similar_name(painting: str, names: Iterable[str]) -> str | None:
    """Return the first of `names` in which the stem of `painting` stands as a whole word, or None."""
    stem = re.escape(normalize_name(Path(painting).name))
    pattern = re.compile(rf"(?<![^\W_]){stem}(?![^\W_])")
    return next((name for name in names if pattern.search(normalize_name(name))), None)

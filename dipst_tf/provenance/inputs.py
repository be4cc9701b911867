"""Finds the files that a recorded fill was made from, so that it can be computed again."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.methods.registry import find_method
from dipst_tf.treatment.fill import Fill, FillOptions
from dipst_tf.treatment.parts import FileDigest
from dipst_tf.treatment.survey import MarkingOptions

_MASK_ROLES = {item.role for item in MarkingOptions.get_declarations().values()} | {"texture_source"}

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class InputLocator:
    moved: Mapping[str, str | os.PathLike[str]] = dataclasses.field(default_factory=dict)
    """New paths by role. The role of an earlier fill's input has the fill's number first, as in 1.guide."""
    server: str | None = None

    def locate_file(self, key: str, digest: FileDigest) -> Path:
        """Return the file that `digest` describes, or raise an InputError that says how to name it."""
        moved_path, option = self.moved.get(key), Option("moved", {key: "FILE"})
        if not digest.path and moved_path:
            return Path(moved_path)  # an array's hash is not a file's, so only the result can tell
        if not digest.path:
            hint = "Save it, and name it with ", option, "."
            raise InputError(f"The {key} was given in memory.", hint=hint, code="input_missing", value=key)
        if not (path := Path(moved_path or digest.path)).is_file():
            hint = "Give its new path with ", option, "."
            raise InputError(f"The {key} is no longer at {path}.", hint=hint, code="input_missing", value=path)
        if FileDigest.from_file(path).sha256 != digest.sha256:
            hint = "Name that one with ", option, "."
            raise InputError(
                f"The {key} {path} is not the recorded file.", hint=hint, code="input_changed", value=path
            )
        return path

    def rebuild_options(self, fill: Fill, number: int, count: int) -> tuple[Fill, FillOptions]:
        """Return `fill`, the `number`th of `count`, with the present paths of its inputs, and its options."""
        fields = {item.role: name for name, item in FillOptions.get_declarations().items() if item.role}
        del fields["texture_source"]  # the fill stores that mask
        method = find_method(fill.method, fill.settings.get("scope"))
        model_role = "model" in method.settings.model_fields and (
            "weights" if fill.method == "gan" else "generator"
        )
        files: dict[str, Any] = {}
        for role, digest in fill.inputs.items():
            key = role if number == count else f"{number}.{role}"
            if key in self.moved or role in fields or (digest.path and role not in _MASK_ROLES):
                files[role] = self.locate_file(key, digest)
            elif digest.path and not digest.find_file():
                log.info("The %s %s has moved or changed, so the record's own mask is used.", key, digest.path)

        overrides = dict(fill.settings)
        if overrides.get("server") and not self.server:  # a record must not decide where a painting is sent
            raise InputError(
                f"This fill came from the server {overrides['server']}.",
                hint=("Name it with ", Option("server"), " to use it."),
                code="server_not_named",
                value=overrides["server"],
            )
        if "server_tls" in files:
            overrides["server_tls"] = str(files["server_tls"])
        elif "server_tls" in overrides and self.server != overrides.get("server"):
            overrides["server_tls"] = None
        if fill.precision and "precision" in overrides:
            overrides["precision"] = fill.precision
        options = FillOptions(
            **{name: value for name, value in fill.options.items() if name in FillOptions.model_fields},
            **{fields[role]: path for role, path in files.items() if role in fields},
            overrides=overrides,
            model=files.get(model_role) if model_role else None,
            server=self.server if count == 1 or overrides.get("server") else None,
        )
        moved_digests = {role: FileDigest.from_file(path) for role, path in files.items()}
        return fill.replace(inputs=fill.inputs | moved_digests | options.hash_inputs()), options

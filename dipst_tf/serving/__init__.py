"""The generator behind TF Serving: its export, a client, and a small local server."""

from pathlib import Path

DEFAULT_SIGNATURE = "serving_default"
BYTES_SIGNATURE = "restore_bytes"
FLOAT_SIGNATURE = "restore_float"
PROVENANCE_FILE = "assets.extra/provenance.json"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


def list_versions(base: Path) -> dict[int, Path]:
    """Return the numbered version directories in `base`, by their numbers."""
    return {int(path.name): path for path in base.glob("*") if path.name.isdecimal()}

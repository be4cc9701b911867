"""Finds third-party weights: in a file that the user names, in the hub's cache, or on the hub.

The hub's client is imported only where it is called, since a local copy does not need it.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import DipstError, InputError

_HUB_FILE_NAME = "model.safetensors"
_HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header
# Mirrors advise timeouts of decades, which overflow httpcore2 and would never end a wait for a silent server.
_MAX_TIMEOUT_SECONDS = {"HF_HUB_ETAG_TIMEOUT": 60, "HF_HUB_DOWNLOAD_TIMEOUT": 600}

log = logging.getLogger(__name__)


class HubWeights(NamedTuple):
    """Weights in the model.safetensors of a repository on the Hugging Face Hub.

    Attributes:
        source: The repository.
        revision: Its commit.
        sha256: The hash of the file that `find` returns.
        path_variable: The environment variable that names a local copy.
        megabytes: The size of the download.
        tensor_prefix: If set, only the tensors whose names start with it are downloaded. They must lie within
            the file's first `megabytes`, before all others.
    """

    title: str
    source: str
    revision: str
    sha256: str
    licence: str
    path_variable: str
    megabytes: int
    tensor_prefix: str | None = None
    chosen_by_model: bool = False

    def find(self, model: str | os.PathLike[str] | None = None) -> Path:
        """Return the safetensors file, which is downloaded on first use. `model` has no effect."""
        if local_path := os.environ.get(self.path_variable):
            if not Path(local_path).is_file():
                raise self.make_read_error(Path(local_path), "it is not a file")
            return Path(local_path)
        return _find_extract(self) if self.tensor_prefix else _find_whole_file(self)

    def make_read_error(self, path: Path, cause: object) -> InputError:
        return InputError(
            f"Cannot read {self.title} from {path} ({cause}).",
            hint=(f"Set {self.path_variable} to a copy of {self.source}/{_HUB_FILE_NAME}.",),
            code="weights_unreadable",
            parameter=self.path_variable,
            value=path,
        )


def _find_whole_file(weights: HubWeights) -> Path:
    from huggingface_hub import hf_hub_download

    cached_paths = _list_cached_files(weights)
    for path in cached_paths:
        if _has_hash(path, weights.sha256):
            return path
    with _connect_to_hub(weights) as token:
        path = Path(
            hf_hub_download(
                weights.source,
                _HUB_FILE_NAME,
                revision=weights.revision,
                token=token,
                force_download=bool(cached_paths),
            )
        )
    if not _has_hash(path, weights.sha256):
        raise _make_checksum_error(weights)
    return path


def _find_extract(weights: HubWeights) -> Path:
    """Return a file of the tensors under `tensor_prefix`, in the hub's cache for derived files."""
    from huggingface_hub import constants

    path = Path(constants.HF_ASSETS_CACHE, "dipst-tf", weights.source.replace("/", "--"), _HUB_FILE_NAME)
    if path.is_file() and _has_hash(path, weights.sha256):
        return path
    byte_count = weights.megabytes * 10**6
    for cached_path in _list_cached_files(weights):
        with cached_path.open("rb") as cached_file:
            content = _extract_tensors(weights, cached_file.read(byte_count))
        if content:
            try:
                _write_file(path, content)
            except InputError:  # HF_HOME is read-only, and the whole file holds the same tensors
                return cached_path
            return path
    if not (content := _extract_tensors(weights, _download_first_bytes(weights, byte_count))):
        raise _make_checksum_error(weights)
    _write_file(path, content)
    return path


def _list_cached_files(weights: HubWeights) -> list[Path]:
    """Return the hub cache's copies. Other programs fetch `main`, which may have the same file."""
    from huggingface_hub import try_to_load_from_cache

    paths = (
        try_to_load_from_cache(weights.source, _HUB_FILE_NAME, revision=revision)
        for revision in (weights.revision, "main")
    )
    return [Path(path) for path in paths if isinstance(path, str)]


def _download_first_bytes(weights: HubWeights, byte_count: int) -> bytes:
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff

    content = bytearray()
    with (
        _connect_to_hub(weights) as token,
        http_stream_backoff(
            "GET",
            hf_hub_url(weights.source, _HUB_FILE_NAME, revision=weights.revision),
            headers=build_hf_headers(token=token) | {"Range": f"bytes=0-{byte_count - 1}"},
            timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
            retry_on_exceptions=(),
        ) as response,
    ):
        hf_raise_for_status(response)
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) >= byte_count:  # a mirror may ignore Range
                break
    return bytes(content)


def _extract_tensors(weights: HubWeights, first_bytes: bytes) -> bytes | None:
    """Return a safetensors file of the tensors under `tensor_prefix`, or None if its hash is not `sha256`.

    It is assembled here so that its hash does not depend on the version of a library.
    """
    data_offset = _HEADER_LENGTH_BYTES + int.from_bytes(first_bytes[:_HEADER_LENGTH_BYTES], "little")
    try:
        all_entries = json.loads(first_bytes[_HEADER_LENGTH_BYTES:data_offset])
        entries = {name: entry for name, entry in all_entries.items() if name.startswith(weights.tensor_prefix)}
        data_length = max(entry["data_offsets"][1] for entry in entries.values())
    except ValueError:
        return None
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % _HEADER_LENGTH_BYTES)
    data = first_bytes[data_offset : data_offset + data_length]
    content = len(header).to_bytes(_HEADER_LENGTH_BYTES, "little") + header + data
    return content if hashlib.sha256(content).hexdigest() == weights.sha256 else None


@contextlib.contextmanager
def _connect_to_hub(weights: HubWeights) -> Iterator[bool | None]:
    """Yield the `token` argument that the hub accepts, and report any failure of the block in one line."""
    from huggingface_hub import constants

    log.info("Downloading %s (%d MB, once) to %s", weights.title, weights.megabytes, constants.HF_HOME)
    timeouts = {name: getattr(constants, name) for name in _MAX_TIMEOUT_SECONDS}
    try:
        for name, seconds in timeouts.items():  # these constants override the client's own arguments
            setattr(constants, name, min(seconds, _MAX_TIMEOUT_SECONDS[name]))
        yield _choose_token(weights)
    except Exception as error:  # the hub's client raises its HTTP library's own types
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or type(error).__name__
        advice = "Check HF_TOKEN, or" if status in (401, 403) else "Without a network,"
        raise DipstError(
            f"Cannot download {weights.title} ({cause}). {advice} set {weights.path_variable} to a copy of "
            f"{weights.source}/{_HUB_FILE_NAME} from huggingface.co.",
            code="download_failed",
        ) from error
    finally:
        for name, seconds in timeouts.items():
            setattr(constants, name, seconds)
    log.info("%s has arrived.", weights.title)


def _choose_token(weights: HubWeights) -> bool | None:
    """Return None to send the user's token, or False if the server refuses it: the file is public.

    A silent server fails here after one timeout, where `hf_hub_download` would retry for over six minutes.
    """
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff

    for token in (None, False):
        response = http_backoff(
            "HEAD",
            hf_hub_url(weights.source, _HUB_FILE_NAME, revision=weights.revision),
            headers=build_hf_headers(token=token),
            timeout=constants.HF_HUB_ETAG_TIMEOUT,
            follow_redirects=False,
            retry_on_exceptions=(),
        )
        if response.status_code not in (401, 403):
            break
    hf_raise_for_status(response)
    return token


def _has_hash(path: Path, sha256: str) -> bool:
    return _hash_file(path, path.stat().st_mtime_ns) == sha256


@functools.cache
def _hash_file(path: Path, modified_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as file:
        file.write(content)


def _make_checksum_error(weights: HubWeights) -> DipstError:
    return DipstError(
        f"The download of {weights.source}/{_HUB_FILE_NAME} failed its checksum. Run the command again.",
        code="download_corrupt",
    )

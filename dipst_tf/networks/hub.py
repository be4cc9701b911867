"""Finds third-party weights: in a file that the user names, in the cache, or on the model hub."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import platformdirs

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import DipstError, InputError

# Mirrors advise an HF_HUB_ETAG_TIMEOUT of decades, but httpcore2 overflows epoll with one of over 24 days.
_MAX_TIMEOUT_SECONDS = 86_400

log = logging.getLogger(__name__)


class HubWeights(NamedTuple):
    title: str
    hub_file: str
    revision: str
    megabytes: int
    cache_name: str
    path_variable: str
    """The environment variable that names a local copy."""

    def find_file(self, download: Callable[[], bytes]) -> Path:
        """Return the file to load. On first use, `download` gives its content."""
        if local_path := os.environ.get(self.path_variable):
            return Path(local_path)
        cached_path = platformdirs.user_cache_path("dipst-tf") / self.cache_name
        if not cached_path.exists():
            log.info("Downloading %s (%d MB, once) to %s", self.title, self.megabytes, cached_path)
            content = download()
            with write_atomically(cached_path) as file:
                file.write(content)
            log.info("%s has arrived.", self.title)
        return cached_path

    def read_remote[Content](self, read: Callable[[BinaryIO], Content]) -> Content:
        """Open the file on the hub, and return what `read` takes from it."""
        from huggingface_hub import HfFileSystem, constants

        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
        try:  # the file is public, and an expired token would be refused
            with HfFileSystem(token=False).open(self.hub_file, "rb", revision=self.revision) as file:
                return read(file)
        except Exception as error:  # the hub client raises its HTTP library's own types
            raise DipstError(
                f"Cannot download {self.title} ({type(error).__name__}). Without a network, "
                f"set {self.path_variable} to a copy of {self.hub_file} from huggingface.co."
            ) from error

    def verify_download(self, content: bytes, sha256: str) -> None:
        if hashlib.sha256(content).hexdigest() != sha256:
            raise DipstError(f"The download of {self.hub_file} failed its checksum. Run the command again.")

    def make_read_error(self, path: Path, cause: object) -> InputError:
        return InputError(
            f"Cannot read {self.title} from {path} ({cause}). "
            f"Set {self.path_variable} to a copy of {self.hub_file}."
        )

"""Calls an exported generator over gRPC."""

import ipaddress
import json
from pathlib import Path
from typing import Self

import grpc
import numpy as np

from dipst_tf.core.errors import DipstError, InputError
from dipst_tf.core.settings import PLAIN_TEXT, SYSTEM_ROOTS
from dipst_tf.serving import FLOAT_SIGNATURE
from dipst_tf.serving.wire import LARGE_MESSAGES, PREDICT, decode_response, encode_request

_RETRY_POLICY = {
    "maxAttempts": 4,
    "initialBackoff": "0.3s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_CHANNEL_OPTIONS = [
    LARGE_MESSAGES,
    ("grpc.service_config", json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}]})),
    ("grpc.per_rpc_retry_buffer_size", LARGE_MESSAGES[1]),  # a larger request would not be retried
]


class Client:
    """A connection to one model. Several threads may call it at once.

    Args:
        address: HOST:PORT.
        name: The model's name on the server.
        version: None for the newest.
        timeout: Seconds allowed for each request, with its retries.
        tls: "system" for the usual roots, a PEM file of the roots to trust, or "plaintext". None is plain text
            to this machine, and "system" to any other.

    Attributes:
        answered_versions: The model versions that have answered this client.
    """

    def __init__(
        self,
        address: str,
        *,
        name: str = "inpaint",
        version: int | None = None,
        timeout: float = 120,
        tls: str | None = None,
    ) -> None:
        self._address = address
        self._name = name
        self._version = version
        self._timeout = timeout
        self.answered_versions: set[int] = set()
        local = _is_this_machine(address)
        self._tls = tls or (PLAIN_TEXT if local else SYSTEM_ROOTS)
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not local))]
        self._channel = (
            grpc.insecure_channel(address, options)
            if self._tls == PLAIN_TEXT
            else grpc.secure_channel(address, _load_credentials(self._tls), options)
        )
        self._predict = self._channel.unary_unary(PREDICT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def predict(self, signature: str, **inputs: np.ndarray) -> np.ndarray:
        """The signature's one output."""
        try:
            reply = self._predict(encode_request(self._name, self._version, signature, inputs), self._timeout)
        except grpc.RpcError as error:
            raise self._translate_error(error) from error
        output, version = decode_response(reply)
        if version is not None:
            self.answered_versions.add(version)
        return output

    def inpaint(self, rgb: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """Fill float `rgb` (H, W, 3) on [0, 1] where boolean `lost` (H, W) is True. Masked values are not sent."""
        image = np.where(lost[..., None], 0, rgb).astype(np.float32)
        return self.predict(FLOAT_SIGNATURE, image=image[None], mask=lost[None, ..., None].astype(np.uint8))[0]

    def _translate_error(self, error: grpc.RpcError) -> DipstError:
        server = f"The server at {self._address}"
        details = " ".join((error.details() or "").split())
        match error.code():
            case grpc.StatusCode.UNAVAILABLE:
                hint = "" if self._tls == PLAIN_TEXT else f" If it has no TLS, set server_tls={PLAIN_TEXT}."
                return InputError(
                    f"{server} cannot be reached. Start it, or check the address and server_tls.{hint}",
                    code="server_unreachable",
                    parameter="server",
                    value=self._address,
                )
            case grpc.StatusCode.NOT_FOUND:
                model = repr(self._name) + ("" if self._version is None else f" of version {self._version}")
                return InputError(
                    f"{server} has no model {model}. Check server_model and server_version.",
                    code="server_model_missing",
                    parameter="server_model",
                    value=self._name,
                )
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return DipstError(f"{server} did not answer in {self._timeout:g} s. Raise server_timeout.")
            case grpc.StatusCode.INVALID_ARGUMENT | grpc.StatusCode.FAILED_PRECONDITION:
                return InputError(
                    f"{server} refused the request: {details}",
                    code="request_refused",
                    parameter="server",
                    value=self._address,
                )
        return DipstError(f"{server} failed with {error.code().name}: {details}")


def _is_this_machine(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host.lower() in ("localhost", "unix")


def _load_credentials(tls: str) -> grpc.ChannelCredentials:
    try:
        return grpc.ssl_channel_credentials(None if tls == SYSTEM_ROOTS else Path(tls).read_bytes())
    except OSError as error:
        raise InputError(
            f"Cannot read server_tls {tls}: {error.strerror}. Give a PEM file, or system.",
            code="input_unreadable",
            parameter="server_tls",
            value=tls,
        ) from error

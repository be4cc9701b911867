"""A small stand-in for TF Serving: one model, its highest version, three calls. Not for production."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np

from dipst_tf.core.errors import InputError
from dipst_tf.core.runtime import enable_determinism, tf
from dipst_tf.serving import DEFAULT_SIGNATURE, WARMUP_FILE, list_versions
from dipst_tf.serving.messages import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
)
from dipst_tf.serving.wire import LARGE_MESSAGES

_POLL_SECONDS = 1
_MAX_CONCURRENCY = 2  # one request already fills the cores, and each more may take gigabytes
_Code = grpc.StatusCode

log = logging.getLogger(__name__)


class _Version(NamedTuple):
    number: int
    session: tf.compat.v1.Session
    signatures: Any

    @classmethod
    def load(cls, number: int, directory: Path) -> "_Version":
        # A session, as in TF Serving. It is freed with the last request that holds it.
        session = tf.compat.v1.Session(graph=tf.Graph())
        with session.graph.as_default():
            version = cls(
                number, session, tf.compat.v1.saved_model.load(session, ["serve"], str(directory)).signature_def
            )
        if (directory / WARMUP_FILE).exists():
            for record in tf.data.TFRecordDataset(str(directory / WARMUP_FILE)).as_numpy_iterator():
                request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
                version.run_signature(request.model_spec.signature_name or DEFAULT_SIGNATURE, request.inputs)
        return version

    def run_signature(self, signature: str, inputs: Any) -> dict[str, Any]:
        definition = self.signatures[signature]
        if {key: tensor.dtype for key, tensor in inputs.items()} != {
            k: t.dtype for k, t in definition.inputs.items()
        }:
            types = ", ".join(f"{key} ({tf.as_dtype(t.dtype).name})" for key, t in definition.inputs.items())
            raise ValueError(f"The signature {signature} takes {types}.")
        feeds = {}
        for key, tensor in inputs.items():
            # A few bytes can state a huge shape, which NumPy would fill by repeating them.
            if not 0 <= (tf.TensorShape(tensor.tensor_shape).num_elements() or 0) <= LARGE_MESSAGES[1]:
                raise ValueError(f"The input {key} is too large.")
            feeds[definition.inputs[key].name] = tf.make_ndarray(tensor)
        outputs = self.session.run({key: output.name for key, output in definition.outputs.items()}, feeds)
        return {key: _encode_repeated_fields(value) for key, value in outputs.items()}


def _encode_repeated_fields(value: np.ndarray) -> Any:
    """As TF Serving answers by default."""
    tensor = tf.make_tensor_proto(value)
    if tensor.tensor_content:
        tensor.ClearField("tensor_content")
        (tensor.float_val if value.dtype.kind == "f" else tensor.int_val).extend(value.ravel().tolist())
    return tensor


class _Service(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    def __init__(self, base: Path, name: str) -> None:
        self._base, self._name = base, name
        self._current: _Version | None = None
        self._failed: tuple[Path, list[int]] | None = None
        self._semaphore = threading.Semaphore(_MAX_CONCURRENCY)

    def poll_versions(self) -> bool:
        """Change to the highest version once it is loaded and warm. Returns whether any is being served."""
        number, directory = max(list_versions(self._base).items(), default=(None, self._base))
        if number is not None and (not self._current or number != self._current.number):
            state = None
            try:
                state = directory, [path.stat().st_size for path in sorted(directory.rglob("*"))]
                if state != self._failed:  # one that is being copied in is tried again as it grows
                    self._current = _Version.load(number, directory)
                    log.info("Loaded version %d.", number)
            except Exception as error:  # whatever is wrong with it, the version before goes on serving
                self._failed = state
                log.warning("Cannot load %s: %s", directory, " ".join(str(error).split())[:200])
        return self._current is not None

    def _resolve_version(self, spec: Any, context: grpc.ServicerContext) -> tuple[_Version, dict[str, Any]]:
        version = self._current
        if not spec.name:
            context.abort(_Code.INVALID_ARGUMENT, "The request names no model.")
        if spec.version_label:
            context.abort(_Code.INVALID_ARGUMENT, f"No version has the label {spec.version_label}.")
        assert version, "the server starts only once a version is loaded"
        if spec.name != self._name or (spec.HasField("version") and spec.version.value != version.number):
            context.abort(_Code.NOT_FOUND, f"No such model or version. This server has {self._name}.")
        return version, {"name": self._name, "version": {"value": version.number}}

    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        version, spec = self._resolve_version(request.model_spec, context)
        signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
        if signature not in version.signatures:
            context.abort(_Code.FAILED_PRECONDITION, f"The model has no signature {signature[:100]}.")
        try:
            with self._semaphore:
                outputs = version.run_signature(signature, request.inputs) if context.is_active() else {}
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            context.abort(_Code.INVALID_ARGUMENT, _extract_cause(error))
        return predict_pb2.PredictResponse(model_spec=spec | {"signature_name": signature}, outputs=outputs)

    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            context.abort(_Code.INVALID_ARGUMENT, "metadata_field must be signature_def.")
        version, spec = self._resolve_version(request.model_spec, context)
        reply = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=spec)
        reply.metadata["signature_def"].Pack(
            get_model_metadata_pb2.SignatureDefMap(signature_def=version.signatures)
        )
        return reply

    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        status = {
            "version": self._resolve_version(request.model_spec, context)[0].number,
            "state": "AVAILABLE",
            "status": {},
        }
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=[status])


def _extract_cause(error: Exception) -> str:
    # The session's own error comes wrapped in one with the graph's stack, and so this machine's paths.
    return getattr(error.__cause__ or error.__context__ or error, "message", str(error))[:1024]


@enable_determinism()
def serve(base: Path, name: str, address: str, stop: threading.Event) -> None:
    """Serve until `stop` is set."""
    # Without the second option, gRPC would silently share a port that is taken.
    server = grpc.server(ThreadPoolExecutor(32), options=[LARGE_MESSAGES, ("grpc.so_reuseport", 0)])
    try:
        server.add_insecure_port(address)
    except RuntimeError as error:
        raise InputError(
            f"Cannot listen on {address}. Choose another --port or --host.",
            code="address_unavailable",
            parameter="address",
            value=address,
        ) from error
    tf.get_logger().setLevel(logging.ERROR)  # it calls the session loader deprecated
    service = _Service(base, name)
    if not service.poll_versions():
        raise InputError(
            f"The highest version in {base} does not load. Remove it, or export another.",
            code="model_invalid",
            parameter="base",
            value=base,
        )
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(service, server)
    server.start()
    log.info(
        "Serving %s on %s with the small local server; tensorflow_model_server is not on PATH.", name, address
    )
    try:
        while not stop.wait(_POLL_SECONDS):
            service.poll_versions()
    finally:
        server.stop(grace=5).wait()

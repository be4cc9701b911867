"""The few fields of TF Serving's Predict call that a client needs. Its own modules would import TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from dipst_tf.core.errors import InputError

PREDICT = "/tensorflow.serving.PredictionService/Predict"
LARGE_MESSAGES = ("grpc.max_receive_message_length", 256 * 2**20)
"""A channel option. gRPC's own 4 MiB is less than one 768 px window of floats."""

# Numbers as in predict.proto, model.proto and tensor.proto. A star repeats; a map is a repeated pair.
_MESSAGES = {
    "Number": {"value": (1, "int64")},
    "Shape": {"dim": (2, "*Number")},
    "Tensor": {
        "dtype": (1, "int32"),
        "tensor_shape": (2, "Shape"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "bytes"),  # packed, so NumPy reads them as they lie
        "int_val": (7, "*int32"),
        "string_val": (8, "*bytes"),
    },
    "Named": {"key": (1, "string"), "value": (2, "Tensor")},
    "Spec": {"name": (1, "string"), "version": (2, "Number"), "signature_name": (3, "string")},
    "Request": {"model_spec": (1, "Spec"), "inputs": (2, "*Named")},
    "Response": {"outputs": (1, "*Named"), "model_spec": (2, "Spec")},
}
_STRING_DTYPE_CODE = 7
_DTYPE_CODES = {
    np.dtype(name): code
    for name, code in {"f4": 1, "f8": 2, "i4": 3, "u1": 4, "i8": 9, "b1": 10, "u2": 17}.items()
}


def _build_descriptor() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="wire", syntax="proto3")
    kinds = descriptor_pb2.FieldDescriptorProto
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, (number, kind) in fields.items():
            label = kinds.LABEL_REPEATED if kind[0] == "*" else kinds.LABEL_OPTIONAL
            kind = kind.lstrip("*")
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=name, number=number, label=label, **typed)
    return file


_CLASSES = message_factory.GetMessages([_build_descriptor()], descriptor_pool.DescriptorPool())


def encode_request(name: str, version: int | None, signature: str, inputs: Mapping[str, np.ndarray]) -> bytes:
    """Serialise a PredictRequest. A `version` of None means the newest."""
    spec = {"name": name, "signature_name": signature, "version": None if version is None else {"value": version}}
    named = [{"key": key, "value": _encode_tensor(np.asarray(value))} for key, value in inputs.items()]
    return _CLASSES["Request"](model_spec=spec, inputs=named).SerializeToString()


def _encode_tensor(array: np.ndarray) -> dict:
    """Return the fields of a TensorProto for `array`."""
    shape = {"dim": [{"value": size} for size in array.shape]}
    if array.dtype.kind in "OS":
        return {"dtype": _STRING_DTYPE_CODE, "tensor_shape": shape, "string_val": array.ravel().tolist()}
    if array.dtype not in _DTYPE_CODES:
        raise InputError(
            f"An input has type {array.dtype}. Give one of {', '.join(map(str, _DTYPE_CODES))}, or bytes.",
            code="invalid_value",
            parameter="inputs",
            value=array.dtype,
        )
    return {"dtype": _DTYPE_CODES[array.dtype], "tensor_shape": shape, "tensor_content": array.tobytes()}


def decode_response(response: bytes) -> tuple[np.ndarray, int | None]:
    """Return the signature's one output, and the model version that computed it if the response names one."""
    message = _CLASSES["Response"].FromString(response)
    (output,) = message.outputs
    version = message.model_spec.version.value if message.model_spec.HasField("version") else None
    return _read_tensor(output.value), version


def _read_tensor(tensor: Any) -> np.ndarray:
    shape = [size.value for size in tensor.tensor_shape.dim]
    if tensor.dtype == _STRING_DTYPE_CODE:
        return np.array(list(tensor.string_val), object).reshape(shape)
    dtype = next(item for item, number in _DTYPE_CODES.items() if number == tensor.dtype)
    content = tensor.tensor_content or tensor.float_val
    return (np.frombuffer(content, dtype).copy() if content else np.array(tensor.int_val, dtype)).reshape(shape)

"""Runs a SavedModel through TensorFlow's C API, whose loader TF Serving also uses, in its own version.

python cpp_loader.py JOBS RESULTS. JOBS is a pickled list of (directory, {tensor: array}, output). RESULTS gets an
array for each, or the status code if it failed. Python's own loader accepts models that this one does not.
"""

import ctypes as c
import functools
import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np

package = Path(importlib.util.find_spec("tensorflow").origin).parent
framework = c.CDLL(str(package / "libtensorflow_framework.so.2"), c.RTLD_GLOBAL)
library = c.CDLL(str(package / "libtensorflow_cc.so.2"))
TYPES = {np.dtype("float32"): 1, np.dtype("uint8"): 4, np.dtype("object"): 7}
STRING_BYTES = 24  # sizeof(TF_TString)


class Port(c.Structure):
    _fields_ = [("operation", c.c_void_p), ("index", c.c_int)]


def call_c_api(name, *arguments, returns=c.c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*arguments)
    return c.c_void_p(result) if returns is c.c_void_p else result


@functools.cache
def load_session(directory):
    graph, status, tags = call_c_api("TF_NewGraph"), call_c_api("TF_NewStatus"), (c.c_char_p * 1)(b"serve")
    options = call_c_api("TF_NewSessionOptions")
    session = call_c_api(
        "TF_LoadSessionFromSavedModel", options, None, directory.encode(), tags, 1, graph, None, status
    )
    assert not call_c_api("TF_GetCode", status, returns=c.c_int), call_c_api(
        "TF_Message", status, returns=c.c_char_p
    )
    return graph, session


def to_tensor(array):
    shape, size = (
        (c.c_int64 * array.ndim)(*array.shape),
        array.size * STRING_BYTES if array.dtype == object else array.nbytes,
    )
    tensor = call_c_api("TF_AllocateTensor", TYPES[array.dtype], shape, array.ndim, c.c_size_t(size))
    data = call_c_api("TF_TensorData", tensor)
    if array.dtype == object:
        for number, text in enumerate(array.ravel()):
            call_c_api("TF_StringInit", string := c.c_void_p(data.value + number * STRING_BYTES))
            call_c_api("TF_StringCopy", string, text, c.c_size_t(len(text)))
    else:
        c.memmove(data, array.tobytes(), size)
    return tensor


def to_array(tensor):
    kind = next(
        kind for kind, code in TYPES.items() if code == call_c_api("TF_TensorType", tensor, returns=c.c_int)
    )
    shape = [
        call_c_api("TF_Dim", tensor, n, returns=c.c_int64)
        for n in range(call_c_api("TF_NumDims", tensor, returns=c.c_int))
    ]
    data = call_c_api("TF_TensorData", tensor)
    if kind != np.dtype("object"):
        return np.frombuffer(
            c.string_at(data, call_c_api("TF_TensorByteSize", tensor, returns=c.c_size_t)), kind
        ).reshape(shape)
    strings = [c.c_void_p(data.value + number * STRING_BYTES) for number in range(shape[0])]
    return [
        c.string_at(
            call_c_api("TF_StringGetDataPointer", s), call_c_api("TF_StringGetSize", s, returns=c.c_size_t)
        )
        for s in strings
    ]


def run_session(directory, feeds, output):
    graph, session = load_session(directory)

    def get_ports(*names):
        parts = (name.split(":") for name in names)
        return (Port * len(names))(
            *(Port(call_c_api("TF_GraphOperationByName", graph, n.encode()), int(i)) for n, i in parts)
        )

    values, result, status = (
        (c.c_void_p * len(feeds))(*map(to_tensor, feeds.values())),
        c.c_void_p(),
        call_c_api("TF_NewStatus"),
    )
    inputs, outputs = (get_ports(*feeds), values, len(feeds)), (get_ports(output), c.byref(result), 1)
    call_c_api("TF_SessionRun", session, None, *inputs, *outputs, None, 0, None, status)
    return call_c_api("TF_GetCode", status, returns=c.c_int) or to_array(result)


Path(sys.argv[2]).write_bytes(
    pickle.dumps([run_session(*job) for job in pickle.loads(Path(sys.argv[1]).read_bytes())])
)

"""Runs the shipped networks without TensorFlow, which takes seconds to load.

Each .onnx file here is a Keras model's graph with no weights in it. Those are read from the model's own file.
`python -m dipst_tf.networks.portable` makes the graphs again.
"""

import functools
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

GRAPH_DIRECTORY = Path(__file__).parent
KERNEL_LIBRARY = "ONNX Runtime"
Network = Callable[..., list[np.ndarray]]


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Return the float32 arrays of a .safetensors or a .keras file, by name."""
    if path.suffix != ".keras":
        return {name: array.astype(np.float32) for name, array in safetensors.numpy.load_file(path).items()}
    import h5py

    with zipfile.ZipFile(path) as archive, h5py.File.in_memory(archive.read("model.weights.h5")) as file:
        names: list[str] = []
        file.visit(names.append)
        return {name: file[name][()].astype(np.float32) for name in names if isinstance(file[name], h5py.Dataset)}


@functools.cache
def load_onnx_network(path: Path) -> Network:
    """The shipped network whose weights are at `path`, in float32. Threads may share it."""
    return create_onnx_network(path.stem, read_weights(path))


def create_onnx_network(graph_name: str, arrays: Mapping[str, np.ndarray]) -> Network:
    """Return the network of one of the graphs here, with the float32 `arrays` as its weights."""
    # Only this variable, set before the import, stops its device identifier and its uploader (its Privacy.md).
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import joblib
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows's own tracing, which ignores the variable
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # image sizes seldom repeat
    run_options = onnxruntime.RunOptions()  # otherwise the largest image's memory would never be released
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    options.intra_op_num_threads = joblib.cpu_count()  # unlike ONNX Runtime's default, it heeds a CPU quota
    options.add_session_config_entry("session.force_spinning_stop", "1")
    weights = {name: onnxruntime.OrtValue.ortvalue_from_numpy(item) for name, item in arrays.items()}
    options.add_external_initializers(list(weights), list(weights.values()))
    graph = (GRAPH_DIRECTORY / f"{graph_name}.onnx").read_bytes()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    inputs, outputs = ([item.name for item in ends] for ends in (session.get_inputs(), session.get_outputs()))

    def run_network(*images: np.ndarray, count: int = 1) -> list[np.ndarray]:
        """The first `count` outputs for one image."""
        feed = {name: image[None] for name, image in zip(inputs, images, strict=True)}
        return [output[0] for output in session.run(outputs[:count], feed, run_options)]

    return run_network

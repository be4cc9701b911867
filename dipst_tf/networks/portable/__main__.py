"""Writes the shipped networks' graphs. Run it after a change to their layers; new weights need no new graph."""

from collections.abc import Callable
from unittest import mock

import numpy as np
import onnx
import tf2onnx

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks import cpu
from dipst_tf.networks.cpu import convolution
from dipst_tf.networks.detector import INPUT_CHANNEL_COUNT, build_craquelure_network, build_detector, load_weights
from dipst_tf.networks.dinov2 import Dinov2
from dipst_tf.networks.dinov2_weights import NETWORK_WEIGHTS, PATCH_SIZE, WIDTH, read_dinov2
from dipst_tf.networks.generator import load_generator
from dipst_tf.networks.inference import apply_generator
from dipst_tf.networks.portable import GRAPH_DIRECTORY, read_weights
from dipst_tf.networks.weights import CRAQUELURE, DETECTOR, DINOV2, GENERATOR


def convert_to_onnx(
    graph_name: str, stored: dict[str, np.ndarray], model: keras.Model, call: Callable, *input_specs: tf.TensorSpec
) -> None:
    """Write the graph of `call`, which takes the model as a function and then the inputs.

    The graph refers to the model's weights by their names in `stored`.
    """
    names = [next(name for name in stored if np.array_equal(stored[name], item)) for item in model.get_weights()]
    specs = [*input_specs, *(tf.TensorSpec(stored[name].shape) for name in names)]

    @tf.function(autograph=False)
    def run_model(*inputs: tf.Tensor) -> list[tf.Tensor]:
        weights = inputs[len(input_specs) :]
        return call(lambda given: model.stateless_call(weights, [], given)[0], *inputs[: len(input_specs)])

    converted = tf2onnx.convert.from_function(run_model, specs, opset=18)[0]
    _externalize_weights(converted.graph, {name: stored[name] for name in names})
    _set_explicit_padding(converted.graph)
    with write_atomically(GRAPH_DIRECTORY / f"{graph_name}.onnx") as file:
        file.write(converted.SerializeToString())


def _externalize_weights(graph: onnx.GraphProto, weights: dict[str, np.ndarray]) -> None:
    """As constants, and not inputs, they are rearranged once for the processor's kernels."""
    renamed = {item.name: name for item, name in zip(graph.input[-len(weights) :], weights, strict=True)}
    del graph.input[-len(weights) :], graph.value_info[:]
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for name, array in weights.items():
        graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[onnx.StringStringEntryProto(key="location", value="given")],
        )


def _set_explicit_padding(graph: onnx.GraphProto) -> None:
    """ONNX Runtime does not infer the padding of a dilated convolution. Every dilated kernel is 3 x 3."""
    for node in graph.node:
        attributes = {item.name: item for item in node.attribute}
        if node.op_type == "Conv" and "auto_pad" in attributes and max(attributes["dilations"].ints) > 1:
            node.attribute.remove(attributes["auto_pad"])
            node.attribute.append(onnx.helper.make_attribute("pads", [*attributes["dilations"].ints] * 2))


with (
    mock.patch.object(cpu, "is_enabled", lambda: True),
    mock.patch.object(convolution, "has_slow_variable_kernels", lambda: False),
):
    rgb_spec = tf.TensorSpec([1, None, None, 3])
    mask_spec = tf.TensorSpec([1, None, None, 1], tf.bool)
    path = GENERATOR.find(None)
    convert_to_onnx(path.stem, read_weights(path), load_generator(path), apply_generator, rgb_spec, mask_spec)

    input_spec = tf.TensorSpec([1, None, None, INPUT_CHANNEL_COUNT])
    for weights, build_network in ((DETECTOR, build_detector), (CRAQUELURE, build_craquelure_network)):
        path = weights.find(None)
        network = load_weights(build_network(), path)
        convert_to_onnx(path.stem, read_weights(path), network, lambda model, image: model(image), input_spec)

    stored = read_dinov2(DINOV2.find(), NETWORK_WEIGHTS)
    token_specs = (tf.TensorSpec([1, None, width]) for width in (3 * PATCH_SIZE**2, WIDTH))
    convert_to_onnx("dinov2", stored, Dinov2(stored), lambda model, *inputs: [model(list(inputs))], *token_specs)

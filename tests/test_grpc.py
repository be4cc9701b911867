"""What any server of the shipped weights must do.

These run against `dipst serve`, or against the server at DIPST_SERVER=HOST:PORT if that is set.
"""

import os
import subprocess
import sys

import grpc
import numpy as np
import pytest
from conftest import ROOT, make_hole_mask, make_test_image, run_server
from PIL import Image
from serving_requests import (
    decode_image,
    encode_image,
    make_image_inputs,
    make_malformed_requests,
    make_predict_request,
)
from serving_requests import make_file_inputs as file_inputs

import dipst_tf
from dipst_tf.core.runtime import tf
from dipst_tf.serving import messages, wire
from dipst_tf.serving.client import Client

Code = grpc.StatusCode


@pytest.fixture(scope="module")
def address(request):
    if given := os.environ.get("DIPST_SERVER"):
        yield given
    else:
        with run_server(request.getfixturevalue("exported")) as (address, _):
            yield address


@pytest.fixture
def channel(address):
    with grpc.insecure_channel(address) as channel:
        yield channel


def get_status_code(call, request):
    try:
        call(request, timeout=60)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


def test_a_served_fill_is_the_local_fill_at_16_bits(address):
    painting = make_test_image(300, 900).astype(np.uint16) * 257
    hole_mask = make_hole_mask(300, 900, np.s_[:20, :30], np.s_[100:130, 400:440], np.s_[280:, 860:])
    served, local = (
        dipst_tf.restore(painting, hole_mask, **how).pixels
        for how in ({"server": address}, {"method": "gan", "overrides": {"precision": "float32"}})
    )
    np.testing.assert_allclose(served, local.astype(int), atol=2)
    assert (served[hole_mask] % 257).any()


def test_a_reply_may_be_over_grpcs_usual_4_mib(address):
    rgb, hole_mask = make_test_image(600, 600) / np.float32(255), make_hole_mask(600, 600)
    with Client(address) as client:
        np.testing.assert_array_equal(client.inpaint(rgb, hole_mask)[~hole_mask], rgb[~hole_mask])


def test_the_signatures_and_the_script_agree(address, files):
    inputs = make_image_inputs(45, 67)
    with Client(address) as client:
        (restored,) = client.predict("serving_default", **inputs)
        (png,) = client.predict(
            "restore_bytes",
            **file_inputs([encode_image(inputs["image"][0])], [encode_image(make_hole_mask(45, 67))]),
        )
    np.testing.assert_array_equal(decode_image(png), restored)
    Image.fromarray(inputs["image"][0]).save("painting.png")
    subprocess.run(
        [sys.executable, ROOT / "serve" / "client.py", address, "painting.png", "mask.png", "o.png"], check=True
    )
    np.testing.assert_array_equal(Image.open("o.png"), restored)


def test_each_bad_request_gets_its_status_and_the_server_lives(channel):
    good = make_image_inputs(20, 24)
    cases = {
        name: ("inpaint", None, *request, Code.INVALID_ARGUMENT)
        for name, request in make_malformed_requests().items()
    } | {
        "missing input": ("inpaint", None, "", {"image": good["image"]}, Code.INVALID_ARGUMENT),
        "extra input": ("inpaint", None, "", good | {"style": good["image"]}, Code.INVALID_ARGUMENT),
        "wrong type": ("inpaint", None, "", good | {"mask": good["mask"] > 0}, Code.INVALID_ARGUMENT),
        "unknown model": ("outpaint", None, "", good, Code.NOT_FOUND),
        "unknown version": ("inpaint", 987654, "", good, Code.NOT_FOUND),
        "unknown signature": ("inpaint", None, "paint", good, Code.FAILED_PRECONDITION),
        "good": ("inpaint", None, "", good, Code.OK),
    }
    predict = messages.prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict
    codes = {name: get_status_code(predict, make_predict_request(*case[:-1])) for name, case in cases.items()}
    assert codes == {name: case[-1] for name, case in cases.items()}


def test_metadata_and_status(channel):
    metadata = messages.prediction_service_pb2_grpc.PredictionServiceStub(channel).GetModelMetadata
    request = messages.get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "inpaint"})
    assert get_status_code(metadata, request) == Code.INVALID_ARGUMENT
    request.metadata_field.append("signature_def")
    reply, signatures = metadata(request, timeout=60), messages.get_model_metadata_pb2.SignatureDefMap()
    reply.metadata["signature_def"].Unpack(signatures)
    default = signatures.signature_def["serving_default"]
    assert (set(default.inputs), set(default.outputs)) == ({"image", "mask"}, {"restored"})
    assert set(signatures.signature_def["restore_bytes"].outputs) == {"restored_bytes"}

    status, protos = (
        messages.model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus,
        messages.get_model_status_pb2,
    )
    versions = status(
        protos.GetModelStatusRequest(model_spec={"name": "inpaint"}), timeout=60
    ).model_version_status
    assert (reply.model_spec.version.value, protos.ModelVersionStatus.AVAILABLE) in {
        (v.version, v.state) for v in versions
    }
    assert get_status_code(status, protos.GetModelStatusRequest(model_spec={"name": "outpaint"})) == Code.NOT_FOUND


def test_a_missing_model_is_one_line(address, files, dipst):
    status, _, errors = dipst(
        f"restore painting.png mask.png -o o.png --holes white --server {address} --set server_model=x"
    )
    assert (status, errors.count("\n")) == (2, 1) and "has no model 'x'" in errors
    assert not (files / "o.png").exists()


def test_replies_are_in_repeated_fields_as_tf_servings_are_by_default(channel):
    predict = messages.prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict
    restored = predict(make_predict_request("inpaint", None, "", make_image_inputs(20, 24)), timeout=60).outputs[
        "restored"
    ]
    assert (len(restored.int_val), restored.tensor_content) == (20 * 24 * 3, b"")


@pytest.mark.parametrize("array", [np.float32([[0.5, -2]]), np.uint8([[[0], [255]]]), np.array([b"a\0"], object)])
def test_our_messages_are_tf_servings(array):
    for version in (None, 0, 7):
        actual = wire.encode_request("inpaint", version, "s", {"x": array})
        assert messages.predict_pb2.PredictRequest.FromString(actual) == make_predict_request(
            "inpaint", version, "s", {"x": array}
        )
    reply = messages.predict_pb2.PredictResponse(outputs={"y": tf.make_tensor_proto(array)})
    np.testing.assert_array_equal(wire.decode_response(reply.SerializeToString())[0], array, strict=True)

"""The client, against mock servers that misbehave in chosen ways."""

import contextlib
import itertools
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import grpc
import numpy as np
import pytest
import trustme
from conftest import find_free_port, make_hole_mask, make_test_image

import dipst_tf
from dipst_tf.core.runtime import tf
from dipst_tf.serving import messages, wire
from dipst_tf.serving.client import Client


@contextlib.contextmanager
def run_mock_server(before=lambda request, context: None, credentials=None, versions=()):
    """Answers with mid-grey, in repeated fields as TF Serving does by default, as each of `versions` in turn."""
    versions = itertools.cycle(versions or [None])

    class Service(messages.prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            before(request, context)
            image, reply = request.inputs["image"], messages.predict_pb2.PredictResponse()
            if (version := next(versions)) is not None:
                reply.model_spec.version.value = version
            output = reply.outputs["restored"]
            output.dtype, count = image.dtype, tf.make_ndarray(image).size
            output.tensor_shape.CopyFrom(image.tensor_shape)
            output.float_val.extend([0.4] * count) if image.dtype == 1 else output.int_val.extend([102] * count)
            return reply

    server = grpc.server(ThreadPoolExecutor(8), options=[wire.LARGE_MESSAGES])
    messages.prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = (
        server.add_secure_port("127.0.0.1:0", credentials)
        if credentials
        else server.add_insecure_port("127.0.0.1:0")
    )
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0)


def restore_remotely(address, **overrides):
    return dipst_tf.restore(
        make_test_image(45, 67), make_hole_mask(45, 67), server=address, overrides=overrides
    ).pixels[make_hole_mask(45, 67)]


def test_repeated_fields_are_read_and_the_name_and_version_but_not_the_lost_pixels_are_sent():
    requests = []
    with run_mock_server(lambda request, _: requests.append(request)) as address, Client(address) as client:
        assert (restore_remotely(address, server_model="mine", server_version=7) == 102).all()
        assert (client.predict("serving_default", image=np.zeros((1, 2, 2, 3), np.uint8)) == 102).all()
    assert (requests[0].model_spec.name, requests[0].model_spec.version.value) == ("mine", 7)
    assert not tf.make_ndarray(requests[0].inputs["image"])[0][make_hole_mask(45, 67)].any()


@pytest.mark.parametrize("version", [0, 12])
def test_the_record_names_the_version_that_answered_and_redo_requests_it(version, files, dipst):
    (files / "scans").mkdir()
    shutil.copy("painting.png", "scans")
    specs = []
    with run_mock_server(lambda request, _: specs.append(request.model_spec), versions=[version]) as address:
        assert dipst(f"restore scans mask.png -o out --server {address}")[0] == 0
        assert "Skipped" in dipst(f"restore scans mask.png -o out --server {address}")[2]
        assert dipst(f"redo out/painting.png.json --server {address}")[0] == 0
    (fill,) = json.loads((files / "out/painting.png.json").read_text())["treatment"]["fills"]
    assert fill["settings"]["server_version"] == version
    assert [(spec.HasField("version"), spec.version.value) for spec in specs] == [(False, 0), (True, version)]


def test_a_fill_from_two_model_versions_is_an_error():
    mask = make_hole_mask(60, 900, np.s_[10:40, 10:40], np.s_[10:40, 850:880])
    with (
        run_mock_server(versions=[1, 2]) as address,
        pytest.raises(dipst_tf.DipstError, match=r"versions \[1, 2\]"),
    ):
        dipst_tf.restore(make_test_image(60, 900), mask, server=address)


def test_a_large_request_is_retried_while_the_server_is_unavailable():
    failures = [1, 2]

    def fail_while_unavailable(request, context):
        if failures and failures.pop():
            context.abort(grpc.StatusCode.UNAVAILABLE, "busy")

    with run_mock_server(fail_while_unavailable) as address, Client(address) as client:
        assert client.inpaint(np.zeros((400, 400, 3)), make_hole_mask(400, 400)).mean() == pytest.approx(0.4)
    assert not failures


def test_regions_are_in_flight_together():
    together, hole_mask = (
        threading.Barrier(3, timeout=20),
        make_hole_mask(40, 1000, np.s_[9, 9], np.s_[9, 500], np.s_[9, 990]),
    )
    with run_mock_server(lambda *_: together.wait()) as address:
        assert (
            dipst_tf.restore(make_test_image(40, 1000), hole_mask, server=address).pixels[hole_mask] == 102
        ).all()


def test_a_deadline_ends_the_wait():
    with (
        run_mock_server(lambda *_: time.sleep(1)) as address,
        pytest.raises(dipst_tf.DipstError, match="server_timeout"),
    ):
        restore_remotely(address, server_timeout=0.2)


def test_tls_trusts_only_the_given_roots(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    leaf = authority.issue_cert("127.0.0.1")
    credentials = grpc.ssl_server_credentials([(leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes())])
    with run_mock_server(credentials=credentials) as address:
        assert (restore_remotely(address, server_tls=str(tmp_path / "roots.pem")) == 102).all()
        with pytest.raises(dipst_tf.InputError, match="cannot be reached"):
            restore_remotely(address, server_tls="system")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--server 127.0.0.1:{port}", "cannot be reached"),
        ("--server http://127.0.0.1:{port}", "HOST:PORT"),
        ("--server 127.0.0.1:{port} --method tv", "Only method gan"),
        ("--server 127.0.0.1:{port} --model run", "leave the model out"),
    ],
)
def test_a_mistake_is_one_line(arguments, message, files, dipst):
    status, _, errors = dipst(
        "restore painting.png mask.png -o o.png --holes white " + arguments.format(port=find_free_port())
    )
    assert (status, errors.count("\n")) == (2, 1) and message in errors


def test_a_refusal_comes_in_the_servers_own_words():
    def reject_request(_, context):
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "Tensors from different tasks have different shapes")

    with run_mock_server(reject_request) as address, pytest.raises(dipst_tf.InputError, match="different shapes"):
        restore_remotely(address)


@pytest.mark.parametrize(
    ("address", "tls", "encrypted"),
    [
        ("museum.example:1", None, True),
        ("192.0.2.1:1", None, True),
        ("museum.example:1", "plaintext", False),
        ("localhost:1", None, False),
        ("[::1]:1", None, False),
    ],
)
def test_a_painting_leaves_the_machine_only_under_tls(address, tls, encrypted, monkeypatch):
    opened = []
    for kind in ("secure", "insecure"):  # no connection is made
        monkeypatch.setattr(grpc, f"{kind}_channel", lambda *_, kind=kind: opened.append(kind) or mock.Mock())
    Client(address, tls=tls)
    assert opened == ["secure" if encrypted else "insecure"]


def test_an_input_of_an_unsupported_type_is_named():
    with (
        run_mock_server() as address,
        Client(address) as client,
        pytest.raises(dipst_tf.InputError, match="float16"),
    ):
        client.predict("restore_float", image=np.zeros((1, 8, 8, 3), np.float16))

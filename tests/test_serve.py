"""`dipst serve`: new versions, and handing over to tensorflow_model_server."""

import os
import sys
import time

import grpc
import pytest
from conftest import run_server
from serving_requests import make_image_inputs

from dipst_tf import InputError
from dipst_tf.serving.client import Client
from dipst_tf.serving.export import export_generator

FAKE_SERVER_SCRIPT = f"""#!{sys.executable}
import concurrent.futures, sys, time, grpc
flags = dict(argument[2:].split("=", 1) for argument in sys.argv[1:])
assert flags["port"] == "0" and not {"rest_api_port", "enable_serialization_as_tensor_content"} & flags.keys()
time.sleep(1)  # as if it were loading the model
prefix = (flags["model_name"] + flags["model_base_path"]).encode()
methods = dict(Echo=grpc.unary_unary_rpc_method_handler(lambda request, _: prefix + request))
handler = grpc.method_handlers_generic_handler("Fake", methods)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(), [handler])
server.add_insecure_port("unix:" + flags["grpc_socket_path"])
server.start()
server.wait_for_termination()
"""


def retry_until_success(function):
    for _ in range(60):
        try:
            return function()
        except InputError:
            time.sleep(1)
    return function()


def test_a_new_version_takes_over_and_a_broken_one_does_not(tiny_run, tmp_path, dipst):
    export_generator(tiny_run / "latest.keras", tmp_path)
    inputs = make_image_inputs(20, 24)
    with (
        run_server(tmp_path) as (address, process),
        Client(address) as newest,
        Client(address, version=3) as third,
    ):
        (tmp_path / "2").mkdir()
        assert "Cannot load" in process.stderr.readline()
        before = newest.predict("serving_default", **inputs)
        (tmp_path / "1").rename(tmp_path / "3")
        assert (retry_until_success(lambda: third.predict("serving_default", **inputs)) == before).all()
        status, _, errors = dipst("serve", tmp_path, "--port", address.split(":")[1])
        assert status == 2 and "Cannot listen" in errors


@pytest.mark.skipif(sys.platform == "win32", reason="TF Serving has no Windows build")
def test_tensorflow_model_server_is_used_and_kept_off_the_network(tmp_path, monkeypatch):
    (tmp_path / "1").mkdir()
    (program := tmp_path / "tensorflow_model_server").write_text(FAKE_SERVER_SCRIPT)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    request = os.urandom(3 * 2**20)  # several of the relay's chunks
    with (
        run_server(tmp_path, "with tensorflow_model_server") as (address, process),
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        # No retry: the announcement means that the model has loaded.
        assert channel.unary_unary("/Fake/Echo")(request, 30) == f"inpaint{tmp_path.resolve()}".encode() + request
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("line", "message"), [("serve .", "no numbered version"), ("export nowhere -o m", "Cannot read")]
)
def test_a_mistake_is_one_line(line, message, files, dipst):
    status, _, errors = dipst(line)
    assert (status, errors.count("\n")) == (2, 1) and message in errors

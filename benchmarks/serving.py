"""Serves the shipped weights on loopback: overhead, latency under load, and a soak across a version swap."""

import argparse
import collections
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
from PIL import Image
from processes import serve_shipped_weights, time_call

from dipst_tf.cli.terminal import print_table
from dipst_tf.core.runtime import tf
from dipst_tf.serving import DEFAULT_SIGNATURE, messages
from dipst_tf.serving.client import Client
from dipst_tf.serving.export import export_generator
from dipst_tf.serving.wire import encode_request
from dipst_tf.training.hole_masks import sample_free_form_mask

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
scan = np.array(Image.open(parser.parse_args().data / "large" / "bruegel_harvesters.webp").convert("RGB"))


def make_inputs(size: int) -> dict[str, np.ndarray]:
    mask = sample_free_form_mask(size, np.random.default_rng(size)).astype(np.uint8)
    return {"image": scan[None, 1000 : 1000 + size, 1000 : 1000 + size], "mask": mask[None, ..., None]}


def measure_overhead(client: Client, directory: Path) -> None:
    model, request = tf.saved_model.load(str(directory)), make_inputs(256)
    calls = (
        lambda: model.signatures[DEFAULT_SIGNATURE](**{k: tf.constant(v) for k, v in request.items()})[
            "restored"
        ].numpy(),
        lambda: client.predict(DEFAULT_SIGNATURE, **request),
    )
    direct, remote = np.median([[time_call(call) for call in calls] for _ in range(33)][3:], axis=0) * 1000
    print(f"256 px: {direct:.0f} ms in-process, {remote:.0f} ms served, {remote / direct:.3f} times")


def measure_load(address: str) -> None:
    request, rows = make_inputs(256), []

    def run_client(count: int) -> list[float]:
        with Client(address) as client:
            return [time_call(lambda: client.predict(DEFAULT_SIGNATURE, **request)) for _ in range(count)]

    for clients in (1, 4, 16):
        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            times = np.ravel(list(pool.map(run_client, [112 // clients] * clients))) * 1000
        rate = len(times) / (time.perf_counter() - started)
        rows.append([str(clients), *(f"{t:.0f}" for t in np.percentile(times, [50, 99])), f"{rate:.1f}"])
    print_table(["Clients", "Median ms", "p99 ms", "Requests a second"], rows)


def run_soak_test(address: str, base: Path, process: subprocess.Popen) -> None:
    """Four clients; every fifth request is malformed."""
    good = [make_inputs(size) for size in (32, 48, 64, 80)]
    image, mask = good[0].values()
    bad = [(image[0], mask[0]), (image, image), (image[:, 1:], mask), (image[:0], mask[:0]), (image / 2, mask)]
    predict = messages.prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(address)).Predict

    def send_request(number: int) -> str:
        kind = "good" if number % 5 else "malformed"
        request = good[number % 4] if number % 5 else dict(zip(good[0], bad[number // 5 % len(bad)], strict=True))
        try:
            reply = predict(
                messages.predict_pb2.PredictRequest.FromString(
                    encode_request("inpaint", None, DEFAULT_SIGNATURE, request)
                ),
                timeout=120,
            )
        except grpc.RpcError as error:
            return f"{kind}: {error.code().name}"
        return f"{kind}: OK from version {reply.model_spec.version.value}"

    outcomes, megabytes = collections.Counter(), []
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, 2000, 200):
            if start == 400:
                export_generator(None, base)
            outcomes.update(pool.map(send_request, range(start, start + 200)))
            megabytes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 // 10**6)
    print(dict(outcomes), f"\nThe server's MB after each 200 requests: {megabytes}")


with (
    tempfile.TemporaryDirectory() as temporary_directory,
    serve_shipped_weights(Path(temporary_directory)) as (address, server),
):
    with Client(address) as connection:
        measure_overhead(connection, Path(temporary_directory, "1"))
    measure_load(address)
    run_soak_test(address, Path(temporary_directory), server)

"""Runs TF Serving's own `tensorflow_model_server`.

It can only bind every interface, and has no authentication. So it listens on a Unix socket in a private directory,
and this process passes connections on from the one address that was asked for.
"""

import asyncio
import contextlib
import functools
import logging
import subprocess
import tempfile
import threading
from pathlib import Path

from dipst_tf.core.errors import DipstError, InputError

log = logging.getLogger(__name__)


def serve(program: str, base: Path, name: str, host: str, port: int, stop: threading.Event) -> None:
    """Serve until `stop` is set."""
    with tempfile.TemporaryDirectory() as private:
        socket = Path(private, "grpc")
        command = [
            program,
            "--port=0",  # turns TCP off
            f"--grpc_socket_path={socket}",
            f"--model_name={name}",
            f"--model_base_path={base.resolve()}",
        ]
        with subprocess.Popen(command) as process:
            try:
                asyncio.run(_relay_connections(process, socket, name, host, port, stop))
            finally:
                process.terminate()


async def _relay_connections(
    process: subprocess.Popen, socket: Path, name: str, host: str, port: int, stop: threading.Event
) -> None:
    try:
        listener = await asyncio.start_server(functools.partial(_relay_connection, socket), host, port)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}. Choose another --port or --host.",
            code="address_unavailable",
            parameter="port",
            value=port,
        ) from error
    log.info("Loading %s.", name)
    is_announced = False
    with contextlib.closing(listener):
        while not stop.is_set():
            if process.poll() is not None:
                raise DipstError(f"tensorflow_model_server ended with status {process.returncode}.")
            if not is_announced and socket.exists():  # it opens its socket only once its models have loaded
                log.info("Serving %s on %s:%d with tensorflow_model_server.", name, host, port)
                is_announced = True
            await asyncio.sleep(0.2)


async def _relay_connection(socket: Path, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):  # the client retries
        inner_reader, inner_writer = await asyncio.open_unix_connection(socket)
        await asyncio.gather(_copy_stream(reader, inner_writer), _copy_stream(inner_reader, writer))


async def _copy_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer):
        while chunk := await reader.read(2**20):
            writer.write(chunk)
            await writer.drain()

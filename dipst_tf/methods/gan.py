"""The trained generator (Wang 2023), local or served, run on a window around each group of holes."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from dipst_tf.core.errors import DipstError, DivergedError
from dipst_tf.core.settings import GanSettings
from dipst_tf.imaging.regions import find_contexts
from dipst_tf.methods.job import Fill, Job, inpaint_regions
from dipst_tf.networks.portable import KERNEL_LIBRARY, load_onnx_network
from dipst_tf.networks.weights import find_generator

InpaintFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps float RGB (H, W, 3) on [0, 1] and a boolean hole mask (H, W) to the filled RGB."""


def inpaint_gan(job: Job, settings: GanSettings) -> Iterator[Fill]:
    """Yield the generator's fill of each region of the job."""
    regions = find_contexts(job.masked_image.hole_mask, job.masked_image.invalid_mask, settings.context)
    max_concurrency = settings.server_requests if settings.server else 1
    with _open_generator(job, settings) as inpaint:
        yield from inpaint_regions(
            job, regions, lambda region: inpaint(*job.masked_image.read_context(region)), max_concurrency
        )


@contextlib.contextmanager
def _open_generator(job: Job, settings: GanSettings) -> Iterator[InpaintFunction]:
    if settings.server:
        from dipst_tf.serving.client import Client

        job.compute_info["precision"] = "float32"  # as every export is
        name = settings.server_model
        version = settings.server_version
        timeout = settings.server_timeout
        with Client(
            settings.server, name=name, version=version, timeout=timeout, tls=settings.server_tls
        ) as client:
            yield _require_finite_output(client.inpaint)
        job.server_versions.update(client.answered_versions)
        if len(job.server_versions) > 1:  # no single model could reproduce such a fill
            raise DipstError(
                f"The server at {settings.server} answered one fill with the model versions "
                f"{sorted(job.server_versions)}. Run it again, or set server_version."
            )
    else:
        yield load_inpaint_function(job, settings.model, settings.precision)


def load_inpaint_function(job: Job, model: str | None, precision: str) -> InpaintFunction:
    """Load `model`, or for None the default weights, and record the precision in the job."""
    path = find_generator(model)
    if model is None and precision != "bfloat16":
        job.compute_info.update({"precision": "float32", "kernels": KERNEL_LIBRARY} | job.compute_info)
        return lambda rgb, hole_mask: load_onnx_network(path)(rgb, hole_mask[..., None])[0]
    from dipst_tf.core.runtime import enable_determinism, resolve_and_record_precision
    from dipst_tf.networks.inference import load_frozen_generator

    generator = enable_determinism()(
        load_frozen_generator(path, resolve_and_record_precision(precision, job.compute_info))
    )
    return _require_finite_output(
        lambda rgb, hole_mask: generator(rgb[None], hole_mask[None, ..., None]).numpy()[0]
    )


def _require_finite_output(inpaint: InpaintFunction) -> InpaintFunction:
    def inpaint_and_check(rgb: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
        filled = inpaint(rgb, hole_mask)
        if not np.isfinite(filled).all():
            raise DivergedError("The generator's output is not finite. Use another model.")
        return filled

    return inpaint_and_check

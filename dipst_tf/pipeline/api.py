"""The Python interface. Its options are those that the steps declare."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.imaging.files import ImageSource
from dipst_tf.pipeline.detect import Detection, run_detection
from dipst_tf.pipeline.request import DETECT_OPTIONS, MAP_OPTIONS, Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.pipeline.run import run

if TYPE_CHECKING:
    from dipst_tf.exports.damage_map import DamageMap


def _take_options[Function: Callable](names: Sequence[str]) -> Callable[[Function], Function]:
    """Replace a function's `**options` by the declared options `names`, in its signature and its docstring."""

    def decorate(function: Function) -> Function:
        fields = {name: Request.model_fields[name] for name in names}
        signature = inspect.signature(function)
        options = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in fields.items()
        ]
        signature = signature.replace(parameters=[*list(signature.parameters.values())[:-1], *options])

        @functools.wraps(function)
        def call_function(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)  # raises a TypeError for any other option
            return function(*arguments, **keywords)

        lines = [f"    {name}: {field.description}" for name, field in fields.items()]
        call_function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        call_function.__signature__ = signature  # type: ignore[attr-defined]
        return call_function  # type: ignore[return-value]

    return decorate


@_take_options(Request.list_option_names())
def restore(
    painting: ImageSource,
    mask: ImageSource | None = None,
    *,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Restoration:
    """Fill the losses of a painting, or edit its treatment, and leave every other pixel as it is.

    Args:
        painting: A path, a PIL image, or an array of H x W or H x W x 1 to 4 channels that holds uint8,
            uint16, or floats from 0 to 1. One of our saved results stands for its scan and its treatment.
        mask: The same size as the painting. A boolean array is True where paint is lost. Without a mask,
            the painting's transparent parts are the loss.
        progress: Called with the fraction of the work that is done.

    Raises:
        InputError: An argument cannot be used; the message says why.
        DivergedError: The optimiser diverged.
    """
    return run(Request(painting=painting, mask=mask, **options), progress)


@_take_options(DETECT_OPTIONS)
def detect(painting: ImageSource, *, progress: ProgressCallback = ignore_progress, **options: Any) -> Detection:
    """Find the cracks and losses in a scan. `painting` and `progress` are as for `restore`.

    Raises:
        InputError: An argument cannot be used; the message says why.
    """
    return run_detection(Request(painting=painting, detect=True, **options), progress)


@_take_options(MAP_OPTIONS)
def map(painting: ImageSource, mask: ImageSource, **options: Any) -> "DamageMap":
    """Number and measure every loss and crack that a mask marks. `painting` and `mask` are as for `restore`."""
    from dipst_tf.pipeline.map_damage import run_mapping

    return run_mapping(Request(painting=painting, mask=mask, **options))

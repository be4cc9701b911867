"""The Python interface."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dipst_tf.core.progress import ProgressCallback, ignore_progress
from dipst_tf.imaging.files import ImageSource
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.pipeline.detect import Detection, run_detection
from dipst_tf.pipeline.request import GuidedRequest, MaskRequest, Request
from dipst_tf.pipeline.result import Restoration
from dipst_tf.pipeline.run import run

if TYPE_CHECKING:
    from dipst_tf.exports.damage_map import DamageMap


def restore(
    painting: ImageSource,
    mask: ImageSource | None = None,
    *,
    detect: bool = False,
    kind: str | None = None,
    examples: ImageSource | None = None,
    extend: ImageSource | None = None,
    sensitivity: float = 0.5,
    within: ImageSource | None = None,
    craquelure: float | None = None,
    strength: float = 1,
    trust_rim: bool = False,
    guide: ImageSource | None = None,
    guide_points: str | os.PathLike[str] | Sequence[Sequence[float]] | np.ndarray | None = None,
    sketch: ImageSource | None = None,
    source: ImageSource | None = None,
    after: str | os.PathLike[str] | None = None,
    retouch: str | None = None,
    lacunae: str | None = None,
    lacuna_size: float | str | None = None,
    tone: str | None = None,
    stroke_width: float | str | None = None,
    unretouched: bool = False,
    dpi: float | None = None,
    min_area: float | str | None = None,
    method: str | None = None,
    style: ImageSource | None = None,
    config: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    holes: str | None = None,
    classes: Sequence[str | int] = (),
    channel: int | None = None,
    grow: int = 0,
    exclude: ImageSource | None = None,
    replace_exclusions: bool = False,
    seed: int | None = None,
    model: str | os.PathLike[str] | None = None,
    server: str | None = None,
    variants: int = 1,
    history: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Restoration:
    """Fill the losses of a painting, and leave every other pixel as it is.

    Args:
        painting: A path, a PIL image, or an array of H x W or H x W x 1 to 4 channels that holds uint8,
            uint16, or floats from 0 to 1.
        mask: The same size as the painting. A boolean array is True where paint is lost. Without a mask,
            the painting's transparent parts are the loss.
        detect: Find the damage, and fill it along with any mask's. `examples` and `extend` imply it.
        kind, examples, extend, sensitivity: As for `detect`.
        within: A mask of the only area that is searched or treated.
        craquelure: From 0 to 1. Fades a fine crack network by that much, in a pass of its own without a mask.
        strength: From 0 to 1. Less than 1 tones the damage down instead of removing it.
        trust_rim: Draw on the paint beside the mask even where it is damaged.
        guide: An image that shows what was lost, such as an old photograph. It is aligned to the painting.
        guide_points: Four or more rows of the painting's x and y and the guide's, or a file of them.
        sketch: A layer of the painting's size. Black strokes are contours, and others give colours.
        source: A mask of the only paint that texture is taken from.
        after: The record of an earlier result, whose fills are kept except where the mask marks.
        retouch: "tratteggio", "dots", "neutral" or "lighter", to make the fill visible from near.
        lacunae: "neutral", "abstract" or "leave": the treatment of losses wider than `lacuna_size`.
        lacuna_size: In pixels, or as text such as "40mm". The default is a tenth of the painting's longer side.
        tone: The colour of a neutral fill, such as "#c8bca8". Without it, the surrounding paint gives one.
        stroke_width: Of hatching and dots, in pixels or as text such as "0.5mm".
        unretouched: Retouch the imitative fill from under an earlier retouching, not the result as it stands.
        dpi: The painting's pixels to an inch, if its file does not say. Later passes inherit it.
        min_area: As for `map`, in the report. Later passes inherit it.
        method: "synthesis" (the default), "dipst" (Morotti et al. 2024), "hybrid", "dip", "gan", "tv" or "patch".
        style: An image of any size whose brushwork the fill takes on. It implies "dipst".
        config: The name of a shipped recipe, such as "dipst_paper.yaml", or a YAML file.
        overrides: Settings that replace the config's, such as {"steps": 50}.
        holes: The tone that marks, "white" or "black", for masks that leave it in doubt.
        classes: The ids, colours or kinds in the mask that are to be filled. Otherwise all are.
        channel: Take this channel after the colours, counted from 1, of the mask or else the painting.
        grow: Pixels by which to widen the losses.
        exclude: A mask of what is neither filled nor drawn on. Later passes inherit it.
        replace_exclusions: Drop the exclusions of earlier passes.
        seed: The same seed gives the same image.
        model: A training run or a .keras file, for "hybrid", or "gan", which it implies. Else the shipped one.
        server: HOST:PORT of a served generator, to use in place of a model.
        variants: How many different fills to make. See the result's `variants` and `disagreement`.
        history: A directory that receives the result's `history` as CSV, TensorBoard events and PNG files.
        progress: Called with the fraction of the work that is done.

    Raises:
        InputError: An argument cannot be used; the message says why.
        DivergedError: The optimiser diverged.
    """
    needs_optimizer = style is not None or history is not None
    settings = load_settings(
        method, config, overrides, seed=seed, model=model, server=server, needs_optimizer=needs_optimizer
    )
    return run(Request.from_arguments(locals()), progress)


def detect(
    painting: ImageSource,
    *,
    kind: str | None = None,
    examples: ImageSource | None = None,
    extend: ImageSource | None = None,
    sensitivity: float = 0.5,
    exclude: ImageSource | None = None,
    within: ImageSource | None = None,
    guide: ImageSource | None = None,
    guide_points: str | os.PathLike[str] | Sequence[Sequence[float]] | np.ndarray | None = None,
    holes: str | None = None,
    classes: Sequence[str | int] = (),
    progress: ProgressCallback = ignore_progress,
) -> Detection:
    """Find the cracks and losses in a scan.

    Args:
        painting: As for `restore`.
        kind: "cracks" or "losses", to mark only those.
        examples: A clear layer of the painting's size, with white dabs on damage and black ones on sound paint.
        extend: A mask of rough or tight marks, which are carried out to the damage's edge. Nothing else is marked.
        sensitivity: From 0 to 1. More finds fainter damage, and mistakes more paint for it.
        exclude: A mask of what is never marked.
        within: A mask of the only area that is searched.
        guide: An infrared or ultraviolet image, in which `examples` or `extend` can then find what it alone shows.
        guide_points: As for `restore`.
        holes: The tone that marks, "white" or "black", for masks that leave it in doubt.
        classes: The classes of `extend` that count, or else those of a label image in `examples` that are damage.
        progress: Called with the fraction of the work that is done.

    Raises:
        InputError: An argument cannot be used; the message says why.
    """
    return run_detection(GuidedRequest.from_arguments(locals() | {"detect": True}), progress)


def map(
    painting: ImageSource,
    mask: ImageSource,
    *,
    dpi: float | None = None,
    holes: str | None = None,
    classes: Sequence[str | int] = (),
    min_area: float | str | None = None,
) -> "DamageMap":
    """Number and measure every loss and crack that a mask marks.

    Areas under `min_area`, in pixels or as text such as "0.5mm2", are totalled and not numbered. The default is 16
    pixels. The other arguments are as for `restore`.
    """
    from dipst_tf.pipeline.map_damage import run_mapping

    return run_mapping(MaskRequest.from_arguments(locals()))

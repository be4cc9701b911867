"""Mapping the damage that a mask marks."""

import logging

from dipst_tf.core.messages import Message, Option
from dipst_tf.exports.damage_map import DamageMap
from dipst_tf.exports.measurements import measure_damage
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import get_source_path
from dipst_tf.imaging.resolution import AreaLimit, resolve_dpi
from dipst_tf.masks.pass_masks import parse_pass_masks
from dipst_tf.pipeline.request import MaskRequest
from dipst_tf.provenance.passes import inherit_options, load_scan_and_passes

log = logging.getLogger(__name__)


def run_mapping(request: MaskRequest) -> DamageMap:
    """Measure the damage that the request's mask marks. One of our results stands for its scan and resolution."""
    source, scan, chain = load_scan_and_passes(request.painting, None)
    label_map = parse_pass_masks(scan, mask=request.mask, holes=request.holes, classes=request.classes).marks
    assert label_map, "a mask was given"
    request = request.replace_inputs(**inherit_options(request.options, chain.passes if chain else []))
    resolution = resolve_dpi(scan, request.dpi)
    measurements = measure_damage(label_map, resolution, AreaLimit.parse(request.min_area))
    if not resolution:
        log.info(
            Message(
                f"The {scan.name} states no true resolution, so sizes are in pixels.",
                hint=("Give it with ", Option("dpi"), "."),
                code="resolution_unknown",
            )
        )
    path = get_source_path(source)
    input_paths = request.input_paths + (chain.files if chain else ())
    return DamageMap.from_scan(
        render_for_display(scan), measurements, path.name if path else "painting", input_paths
    )

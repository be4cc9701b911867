"""Mapping the damage that a mask marks."""

import logging

from dipst_tf.core.messages import Message, Option
from dipst_tf.exports.damage_map import DamageMap
from dipst_tf.exports.measurements import measure_damage
from dipst_tf.imaging.colour import render_for_display
from dipst_tf.imaging.files import get_source_path
from dipst_tf.imaging.resolution import AreaLimit
from dipst_tf.pipeline.marking import parse_masks
from dipst_tf.pipeline.request import Request
from dipst_tf.provenance.reading import open_treatment
from dipst_tf.treatment.canvas import Canvas

log = logging.getLogger(__name__)


def run_mapping(request: Request) -> DamageMap:
    """Measure the damage that the request's mask marks. One of our results stands for its scan and resolution."""
    treatment, scan, files, is_new = open_treatment(request.painting)
    canvas = Canvas(treatment.replace(scan=treatment.scan.edit(request)), scan)
    label_map = parse_masks(request, canvas).marks
    assert label_map, "a mask was given"
    min_area = treatment.report.min_area if request.min_area is None else request.min_area
    measurements = measure_damage(label_map, canvas.resolution, AreaLimit.parse(min_area))
    if not canvas.resolution:
        cause = f"The {scan.name} states no true resolution, so sizes are in pixels."
        log.info(Message(cause, hint=("Give it with ", Option("dpi"), "."), code="resolution_unknown"))
    path = get_source_path(request.painting if is_new else treatment.scan.file.path)
    input_paths = request.input_paths + files + treatment.list_paths()
    return DamageMap.from_scan(
        render_for_display(scan), measurements, path.name if path else "painting", input_paths
    )

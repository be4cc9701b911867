"""Starts the work that makes a result. Each run edits the treatment of the selected result."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import InputError, make_value_error
from dipst_tf.imaging.files import get_lossless_path
from dipst_tf.masks.labels import EXCLUDED, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.pipeline.request import Request, StepOptions
from dipst_tf.projects import results, tasks
from dipst_tf.projects.guidance import collect_guidance_files
from dipst_tf.projects.marking import get_damage_mask, were_marks_detected
from dipst_tf.projects.options import PRESETS
from dipst_tf.projects.project import Project
from dipst_tf.projects.worker import Job
from dipst_tf.treatment.document import Treatment
from dipst_tf.treatment.parts import Mask
from dipst_tf.treatment.survey import Survey

_INPUT_NAMES = {"guide": "the guide", "sketch": "the sketch", "style": "the style", "texture_source": "the source"}

_Labeler = Callable[[tasks.Summary], list[str]]
"""Maps what a run did to the parts of its result's label."""


def start_restoration(project: Project) -> None:
    """Fill all the marks afresh. The selected result's later steps stay, except as the options replace them."""
    marks, options = project.layers["marks"], project.options
    if not get_damage_mask(marks.values).any():
        text = "Nothing is marked as damaged. Find the damage and accept it, or brush over it."
        raise InputError(text, code="mask_missing", parameter="marks", value=0)
    project.require_idle()
    directories = [project.create_directory("scratch") for _ in range(options.variants)]
    treatment = results.read_treatment(project, None)
    with contextlib.suppress(InputError):  # a damaged result must not prevent a new one
        treatment = results.read_treatment(project, results.get_selected_number(project))
    fields = _write_layer_mask(project, "region", "within", directories[0])
    labels = [_get_short_title(options.recipe), *["within the region"] * len(fields)]
    fields |= options.select_presentation("lacunae", options.lacunae or "imitate")
    fields |= {
        "strength": options.strength,
        "dpi": options.dpi or 0,
        "variants": options.variants,
        "seed": options.seed,
    }
    request = _build_fill_request(
        project,
        treatment.replace(fills=(), flattened=None),
        marks.values,
        options.recipe,
        directories[0],
        **fields,
    )
    metadata = {"marks": marks.checksum, "sketch": project.layers["sketch"].checksum}
    _start_run(project, "Restoring", request, directories, metadata, lambda item: [*labels, *item.steps.values()])


def start_patch(project: Project, result_number: int) -> None:
    """Fill again what is marked or filled under the patch. A trial that the patch covers is replaced."""
    results.require_selected(project, result_number)
    project.require_idle()
    marks, options, frame = project.layers["marks"], project.options, project.frame
    brushed_mask = (project.layers["patch"].values > 0) & (marks.values != EXCLUDED)
    base, treatment = results.get_result(project, result_number), results.read_treatment(project, result_number)
    if base.get("trial") and brushed_mask[treatment.fills[-1].region.read(frame)].all():
        result_number = base["parent"]
        base, treatment = (
            results.get_result(project, result_number),
            results.read_treatment(project, result_number),
        )
    filled_mask = np.zeros(project.shape, bool)
    for fill in treatment.fills:
        filled_mask |= fill.region.read(frame)
    label_map = LabelMap.from_mask(filled_mask & brushed_mask).add_damage(LabelMap(marks.values))
    if not (hole_mask := label_map.damage_mask & brushed_mask).any():
        text = "Brush over the fill that is wrong first. Original paint under the brush is left alone."
        raise InputError(text, code="region_empty", parameter="patch", value=0)

    # The result is up to date if its first fill and its patches have seen every mark that there is now.
    seen_mask = filled_mask | (treatment.fills[0].unread if treatment.fills else Mask()).read(frame)
    is_current = ((seen_mask == (marks.values > 0)) | hole_mask).all()
    metadata = {"marks": marks.checksum if is_current else base["marks"], "sketch": base["sketch"]}
    project.update_metadata(tries=project.metadata.get("tries", 0) + 1)
    directory = project.create_directory("scratch")
    request = _build_fill_request(
        project,
        treatment,
        label_map.exclude_pixels(marks.values == EXCLUDED).values,
        options.patch_recipe,
        directory,
        patch_mask=hole_mask,
        seed=options.seed + project.metadata["tries"],
        **_write_layer_mask(project, "patch", "within", directory),
    )
    label = f"patch, {_get_short_title(options.patch_recipe)}"
    metadata |= {"parent": result_number, "trial": True}
    _start_run(project, "Trying the patch", request, [directory], metadata, lambda _: [label])


def start_retouching(project: Project, result_number: int, manner: str | None) -> None:
    """Select a preview of the result with the retouching `manner`, or for None with none."""
    results.require_selected(project, result_number)
    selected, options = results.get_result(project, result_number), project.options
    base_number = selected["parent"] if "options" in selected else result_number
    base = results.get_result(project, base_number)
    if not manner and not base["shown"].get("retouch"):
        return results.select_result(project, base_number)
    fields = options.select_presentation("retouch", manner or "none") | {"dpi": options.dpi or 0}
    identity = {"parent": base_number, "options": fields}
    for number, item in project.store.read_results().items():
        if identity.items() <= item.items():
            return results.select_result(project, number)
    project.require_idle()
    request = Request(painting=project.scan, after=results.read_treatment(project, base_number), **fields)
    metadata = identity | {"marks": base["marks"], "sketch": base["sketch"], "preview": True}
    directories = [project.create_directory("scratch")]
    _start_run(
        project,
        "Retouching",
        request,
        directories,
        metadata,
        lambda item: [item.steps["presentation"] or "no retouching"],
    )


def start_edit(project: Project, result_number: int, name: str, value: Any) -> None:
    """Make a result from the selected one, in which the option `name` of any step has `value`."""
    results.require_selected(project, result_number)
    project.require_idle()
    if name not in StepOptions.model_fields:
        raise make_value_error("key", name, "no step has that option")
    base = results.get_result(project, result_number)
    request = Request(painting=project.scan, after=results.read_treatment(project, result_number), **{name: value})
    metadata = {"marks": base["marks"], "sketch": base["sketch"], "parent": result_number}
    directories = [project.create_directory("scratch")]
    _start_run(project, "Rendering", request, directories, metadata, lambda item: ["edited", *item.steps.values()])


def build_faded_treatment(project: Project, result_number: int, amount: float) -> Treatment:
    """Return the treatment of a result, or for 0 of the scan, with the present marks and its craquelure faded."""
    treatment, marks = results.read_treatment(project, result_number), LabelMap(project.layers["marks"].values)
    region = Mask.from_array(project.layers["region"].values > 0) if amount else None
    craquelure = treatment.craquelure.replace(amount=amount, region=region or None)
    labels = Survey.from_label_map(marks).replace(excluded=Mask.from_array(marks.excluded_mask))
    return treatment.replace_steps(craquelure=craquelure).replace(labels=labels)


def start_fading(project: Project, result_number: int, amount: float) -> None:
    """Set the fading of the selected result to `amount`, or with no result, fade the scan."""
    project.require_idle()
    metadata = {name: project.layers[name].checksum for name in ("marks", "sketch")}
    if result_number or results.get_selected_number(project):
        results.require_selected(project, result_number)
        base = results.get_result(project, result_number)
        metadata = {"marks": base["marks"], "sketch": base["sketch"], "parent": result_number}
    request = Request(painting=project.scan, after=build_faded_treatment(project, result_number, amount))
    directories = [project.create_directory("scratch")]
    _start_run(
        project,
        "Fading the craquelure",
        request,
        directories,
        metadata,
        lambda item: [item.steps["craquelure"] or "nothing faded"],
    )


def _get_short_title(preset: str) -> str:
    return PRESETS[preset].title.partition(":")[0].partition(",")[0]


def _write_mask(label_map: LabelMap, path: Path) -> Path:
    with write_atomically(path) as file:
        file.write(encode_mask_png(label_map))
    return path


def _write_layer_mask(project: Project, layer: str, field: str, directory: Path) -> dict[str, Any]:
    """Write the layer as a mask in `directory`, and return it as the request's `field`. An empty one is not."""
    if project.layers[layer].is_empty:
        return {}
    return {field: _write_mask(LabelMap.from_mask(project.layers[layer].values > 0), directory / f"{layer}.png")}


def _build_fill_request(
    project: Project,
    treatment: Treatment,
    label_map: np.ndarray,
    preset: str,
    directory: Path,
    patch_mask: np.ndarray | None = None,
    **fields: Any,
) -> Request:
    """Return the request that makes the uint8 (H, W) `label_map` the survey of `treatment`, and adds a fill."""
    request = Request(
        painting=project.scan,
        after=treatment.replace(labels=Survey()),
        mask=_write_mask(LabelMap(label_map), directory / "marks.png"),
        marks_detected=were_marks_detected(project),
        method=PRESETS[preset].method,
        config=PRESETS[preset].config,
        **collect_guidance_files(project, directory, patch_mask),
        **_write_layer_mask(project, "source", "source", directory),
        **fields,
    )
    request.check_method()
    return request


def _start_run(
    project: Project, title: str, request: Request, directories: list[Path], metadata: dict, list_labels: _Labeler
) -> None:
    """Run `request`, with a variant in each of `directories`. They move from scratch/ to results/ once it ends."""
    name = get_lossless_path(Path(f"restored{project.scan.suffix}")).name
    selections = project.metadata["selections"]

    def store_results(job: Job, summary: tasks.Summary) -> None:
        (project.directory / "results").mkdir(exist_ok=True)
        labels = [*filter(None, list_labels(summary)), *(f"with {_INPUT_NAMES[role]}" for role in summary.inputs)]
        outcome = {"warnings": list(dict.fromkeys(job.warnings + summary.notices)), "shown": summary.options}
        numbers = []
        for count, directory in enumerate(directories, 1):
            directory.rename(project.directory / "results" / directory.name)
            result = metadata | outcome | {"file": f"results/{directory.name}/{name}", "label": ", ".join(labels)}
            if len(directories) > 1:
                result |= {"label": f"{result['label']}, variant {count}", "varied": True}
            numbers.append(project.store.put_result(result))
        if metadata.get("parent") and not metadata.get("preview"):
            results.keep_result(project, metadata["parent"], clears_patch=not metadata.get("trial"))
        if project.metadata["selections"] == selections:  # a selection that was made meanwhile stands
            results.select_result(project, numbers[0])
        project.set_message(f"Result {numbers[0]} is ready.")

    outputs = [directory / name for directory in directories]
    project.start_task(title, tasks.restore_variants, request, outputs, on_success=store_results)

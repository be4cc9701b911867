"""Starts the work that makes a result: a restoration, a patch, a retouching or the fading of craquelure."""

from pathlib import Path
from typing import Any

import numpy as np

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.errors import InputError
from dipst_tf.imaging.files import get_lossless_path
from dipst_tf.masks.labels import EXCLUDED, INTACT, LabelMap
from dipst_tf.masks.mask_format import encode_mask_png
from dipst_tf.methods.settings_loader import load_settings
from dipst_tf.pipeline.request import Request
from dipst_tf.projects import results, tasks
from dipst_tf.projects.guidance import collect_guidance_files
from dipst_tf.projects.marking import get_damage_mask, were_marks_detected
from dipst_tf.projects.options import PRESETS
from dipst_tf.projects.project import Project
from dipst_tf.projects.pyramids import compute_checksum
from dipst_tf.projects.worker import Job
from dipst_tf.provenance.passes import build_treatment_labels, list_passes
from dipst_tf.provenance.record import get_record_path

_INPUT_NAMES = {"guide": "the guide", "sketch": "the sketch", "style": "the style", "source": "the source"}
_LACUNA_LABELS = {"neutral": "neutral lacunae", "abstract": "hatched lacunae", "leave": "lacunae left"}


def start_restoration(project: Project) -> None:
    marks, options = project.layers["marks"], project.options
    if not get_damage_mask(marks.values).any():
        raise InputError("Nothing is marked as damaged. Find the damage and accept it, or brush over it.")
    project.require_idle()
    directories = [project.create_directory("scratch") for _ in range(options.variants)]
    fields = _write_layer_mask(project, "region", "within", directories[0])
    labels = [_get_short_title(options.recipe), *(["within the region"] if fields else [])]
    if options.lacunae:
        fields |= options.select_given("lacunae", "lacuna_size") | options.select_for_retouching(options.lacunae)
        labels.append(_LACUNA_LABELS[options.lacunae])
    fields |= {"variants": options.variants, "seed": options.seed, "preset": options.recipe}
    metadata = {"label": ", ".join(labels), "marks": marks.checksum, "sketch": project.layers["sketch"].checksum}
    _start_inpainting(project, "Restoring", metadata, marks.values, directories, **fields)


def start_patch(project: Project, result_number: int) -> None:
    """Fill again what is marked or filled under the patch. A trial is tried again from its parent."""
    results.require_selected(project, result_number)
    project.require_idle()
    base_number = _find_patch_base(project, result_number)
    base, options = results.get_result(project, base_number), project.options
    base_record = results.read_result_record(project, base_number)
    base_labels = build_treatment_labels(list_passes(base_record), project.shape)
    marks = LabelMap(project.layers["marks"].values)
    hole_mask = marks.damage_mask | base_labels.damage_mask
    hole_mask &= (project.layers["patch"].values > 0) & (marks.values != EXCLUDED)
    if not hole_mask.any():
        raise InputError("Brush over the fill that is wrong first. Original paint under the brush is left alone.")
    patch = LabelMap.from_mask(hole_mask).add_damage(marks.select_pixels(hole_mask))

    new_labels = np.where(hole_mask & marks.damage_mask, marks.values, base_labels.values)
    checksum = (base["marks"] + compute_checksum(new_labels) - compute_checksum(base_labels.values)) % 2**64
    try_count = project.metadata.get("tries", 0) + 1
    project.update_metadata(tries=try_count)
    metadata = {
        "label": f"patch, {_get_short_title(options.patch_recipe)}",
        "marks": checksum,
        "sketch": base["sketch"],
        "parent": base_number,
        "trial": True,
    }
    retouched_record = next((item for item in reversed(list_passes(base_record)) if item.retouch), None)
    fields: dict[str, Any] = {"seed": options.seed + try_count, "preset": options.patch_recipe}
    if retouched_record:  # in the same manner, so that the patch does not stand out
        fields |= retouched_record.model_dump(include={"retouch", "tone", "stroke_width"})
        fields |= {"tone": None} if retouched_record.retouch != "neutral" else {}
        fields |= {"stroke_width": None} if retouched_record.retouch not in ("tratteggio", "dots") else {}
    _start_inpainting(
        project,
        "Trying the patch",
        metadata,
        patch.exclude_pixels(marks.excluded_mask).values,
        [project.create_directory("scratch")],
        after=get_record_path(results.get_result_path(project, base_number)),
        replace_exclusions=True,
        **fields,
    )


def start_retouching(project: Project, result_number: int, kind: str | None) -> None:
    """Select a preview of the result with the retouching `kind`, or for None the result that it was made from."""
    results.require_selected(project, result_number)
    selected, options = results.get_result(project, result_number), project.options
    base_number = selected["parent"] if selected.get("retouch") else result_number
    if not kind:
        return results.select_result(project, base_number)
    base = results.get_result(project, base_number)
    passes = list_passes(results.read_result_record(project, base_number))
    fields = {"retouch": kind, "dpi": options.dpi}
    lacuna_pass = next((item for item in passes if item.lacunae_png and item.lacunae != "leave"), None)
    if lacuna_pass:  # they keep their own treatment
        fields |= lacuna_pass.model_dump(include={"lacunae", "lacuna_size"})
    fields |= options.select_for_retouching(kind, lacuna_pass.lacunae if lacuna_pass else None)
    if lacuna_pass and lacuna_pass.tone:
        fields["tone"] = lacuna_pass.tone
    identity = {"parent": base_number, "retouch": kind, "options": fields}
    for number, item in project.store.read_results().items():
        if identity.items() <= item.items():
            return results.select_result(project, number)
    project.require_idle()
    request = Request(
        painting=project.scan,
        after=get_record_path(results.get_result_path(project, base_number)),
        unretouched=any(item.retouching_names for item in passes),
        settings=load_settings(),
        **fields,
    )
    metadata = identity | {"label": kind, "marks": base["marks"], "sketch": base["sketch"], "preview": True}
    _start_run(project, "Retouching", metadata, request, [project.create_directory("scratch")])


def start_fading(project: Project, result_number: int, amount: float) -> None:
    """Fade the craquelure of the selected result by `amount`, or with no result, that of the scan."""
    project.require_idle()
    directory = project.create_directory("scratch")
    fields = _write_layer_mask(project, "region", "within", directory)
    metadata = {"label": f"craquelure faded by {amount:.0%}", "marks": 0, "sketch": 0}
    if result_number or results.get_selected_number(project):
        results.require_selected(project, result_number)
        base = results.get_result(project, result_number)
        metadata |= {"marks": base["marks"], "sketch": base["sketch"], "parent": result_number}
        fields |= {"after": get_record_path(results.get_result_path(project, result_number))}
        fields |= {"replace_exclusions": True}
    if (excluded_mask := LabelMap(project.layers["marks"].values).excluded_mask) is not None:
        fields["exclude"] = _write_mask(LabelMap.from_mask(excluded_mask), directory / "exclusions.png")
    request = Request(
        painting=project.scan, craquelure=amount, dpi=project.options.dpi, settings=load_settings(), **fields
    )
    _start_run(project, "Fading the craquelure", metadata, request, [directory])


def _get_short_title(preset: str) -> str:
    return PRESETS[preset].title.partition(":")[0].partition(",")[0]


def _find_patch_base(project: Project, result_number: int) -> int:
    metadata = results.get_result(project, result_number)
    return metadata["parent"] if metadata.get("trial") else result_number


def _write_mask(label_map: LabelMap, path: Path) -> Path:
    with write_atomically(path) as file:
        file.write(encode_mask_png(label_map))
    return path


def _write_layer_mask(project: Project, layer: str, field: str, directory: Path) -> dict[str, Any]:
    """Write the layer as a mask in `directory`, and return it as the request's `field`. An empty one is not."""
    if project.layers[layer].is_empty:
        return {}
    return {
        field: _write_mask(LabelMap.from_mask(project.layers[layer].values > INTACT), directory / f"{layer}.png")
    }


def _start_inpainting(
    project: Project,
    title: str,
    metadata: dict,
    label_map: np.ndarray,
    directories: list[Path],
    *,
    preset: str,
    seed: int,
    **fields: Any,
) -> None:
    """Write the uint8 (H, W) `label_map` as a mask, and start filling it. `fields` go to the request."""
    files = collect_guidance_files(project, directories[0], is_patch="after" in fields)
    files |= _write_layer_mask(project, "source", "source", directories[0])
    _, method, config = PRESETS[preset]
    request = Request(
        painting=project.scan,
        mask=_write_mask(LabelMap(label_map), directories[0] / "marks.png"),
        marks_detected=were_marks_detected(project),
        settings=load_settings(method, config, seed=seed, needs_optimizer="style" in files),
        strength=project.options.strength,
        dpi=project.options.dpi,
        **files,
        **fields,
    )
    label = ", ".join(
        [metadata["label"], *(f"with {name}" for role, name in _INPUT_NAMES.items() if role in files)]
    )
    _start_run(project, title, metadata | {"label": label}, request, directories)


def _start_run(project: Project, title: str, metadata: dict, request: Request, directories: list[Path]) -> None:
    """Run `request`, with a variant in each of `directories`. They move from scratch/ to results/ once it ends."""
    name = get_lossless_path(Path(f"restored{project.scan.suffix}")).name
    selections = project.metadata["selections"]

    def store_results(job: Job, _: None) -> None:
        (project.directory / "results").mkdir(exist_ok=True)
        numbers = []
        for count, directory in enumerate(directories, 1):
            directory.rename(project.directory / "results" / directory.name)
            result = metadata | {"file": f"results/{directory.name}/{name}", "warnings": job.warnings}
            if len(directories) > 1:
                result |= {"label": f"{metadata['label']}, variant {count}", "varied": True}
            numbers.append(project.store.put_result(result))
        parent = metadata.get("parent")
        if parent and not metadata.get("preview") and results.is_unkept(results.get_result(project, parent)):
            results.keep_result(project, parent)
        if project.metadata["selections"] == selections:  # a selection that was made meanwhile stands
            results.select_result(project, numbers[0])
        project.set_message(f"Result {numbers[0]} is ready.")

    outputs = [directory / name for directory in directories]
    project.start_task(title, tasks.restore_variants, request, outputs, on_success=store_results)

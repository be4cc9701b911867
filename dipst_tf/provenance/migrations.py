"""Everything that is needed only to read record formats 1 to 3.

Those hold a chain of passes, each of which flattened its output for the next. The chain becomes a treatment. Where
today's steps would draw other pixels than the chain did, the treatment keeps the chain's in `flattened`.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydantic

from dipst_tf.core.errors import InputError
from dipst_tf.core.progress import ProgressCallback, ignore_progress, scale_progress
from dipst_tf.imaging.colour import detect_encoding
from dipst_tf.imaging.files import read_image
from dipst_tf.imaging.image_data import ImageData
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.morphology import select_seeded_components
from dipst_tf.imaging.regions import Box
from dipst_tf.masks.labels import UNCLASSIFIED_NAME, LabelMap
from dipst_tf.masks.mask_format import decode_mask_base64
from dipst_tf.masks.pass_masks import PassMasks, parse_pass_masks, parse_source_mask
from dipst_tf.masks.transparency import require_transparent_pixels
from dipst_tf.methods.migrations import migrate_settings
from dipst_tf.provenance.inputs import InputLocator
from dipst_tf.provenance.record import Record, hash_request, locate_result
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.craquelure import Craquelure
from dipst_tf.treatment.document import Flattened, Report, Treatment
from dipst_tf.treatment.evidence import GuidanceSummary
from dipst_tf.treatment.fill import Fill, FillOptions, serialize_settings
from dipst_tf.treatment.inpainting import compute_fill
from dipst_tf.treatment.parts import FileDigest, Mask, Notice, Part, decode_values, encode_values
from dipst_tf.treatment.presentation import (
    AUTOMATIC,
    Presentation,
    PresentationOptions,
    get_manner_option,
)
from dipst_tf.treatment.renderer import Renderer
from dipst_tf.treatment.scan import Scan
from dipst_tf.treatment.step import Edit
from dipst_tf.treatment.survey import Survey

_FILL_OPTIONS = (
    "holes",
    "grow",
    "classes",
    "channel",
    "detect",
    "kind",
    "sensitivity",
    "trust_rim",
    "marks_detected",
)
_STEP_OPTIONS = (
    "retouch",
    "lacunae",
    "lacuna_size",
    "tone",
    "stroke_width",
    "strength",
    "craquelure",
    "dpi",
    "min_area",
)

log = logging.getLogger(__name__)


class _Detection(Part, frozen=True):
    mask_png: str


class _Pass(Part, frozen=True):
    version: int
    settings: dict[str, Any]
    seed: int
    precision: str | None
    inputs: dict[str, FileDigest]
    versions: dict[str, str]
    started: str
    seconds: float
    holes: str | None = None
    grow: int = 0
    classes: tuple[str | int, ...] = ()
    channel: int | None = None
    detect: bool = False
    kind: str | None = None
    sensitivity: float = 0.5
    trust_rim: bool = False
    marks_detected: bool = False
    dpi: float | None = None
    min_area: str | float | None = None
    craquelure: float | None = None
    retouch: str | None = None
    lacunae: str | None = None
    lacuna_size: str | float | None = None
    tone: str | None = None
    stroke_width: str | float | None = None
    strength: float = 1
    unretouched: bool = False
    refilled: bool = True
    source_was_restored: bool = False
    variant: tuple[int, int] | None = None
    detection: _Detection | None = None
    evidence: GuidanceSummary | None = None
    history: FileDigest | None = None
    mask_png: str | None = None
    labels_png: str | None = None
    lacunae_png: str | None = None
    covered_values: str | None = None
    unretouched_values: str | None = None

    def select_given(self, names: Sequence[str]) -> dict[str, Any]:
        return self.model_dump(include=set(names), exclude_defaults=True)

    @property
    def has_manner(self) -> bool:
        return bool(self.retouch or (self.lacunae_png and self.lacunae != "leave"))


def read_older_record(values: Mapping[str, Any], resolve_path: Callable[[str], str]) -> Record:
    """Return what is known of an older record without its images. `resolve_path` makes a stored path absolute."""
    stored_passes = pydantic.TypeAdapter(list[_Pass]).validate_python([*values.get("earlier", []), values])
    passes = [
        item.map_paths(resolve_path).replace(settings=migrate_settings(item.settings)) for item in stored_passes
    ]
    last = passes[-1]
    files = tuple(digest for item in passes for digest in (*item.inputs.values(), item.history) if digest)
    treatment = Treatment(
        scan=Scan(file=last.inputs["source"], dpi=last.dpi, was_restored=passes[0].source_was_restored),
        labels=Survey(files=files),
        report=Report(text=values.get("treatment", {}), min_area=last.min_area),
    )
    installed_roles = {"detector"} | ({"weights"} if last.settings.get("method") != "gan" else set())
    inputs = {role: digest for role, digest in last.inputs.items() if role not in installed_roles}
    return Record(
        **{key: values[key] for key in ("version", "pixels_sha256", "result", "companions") if key in values},
        **last.model_dump(include={"versions", "started", "seconds"}),
        request_sha256=hash_request(last.select_given(_FILL_OPTIONS + _STEP_OPTIONS), inputs, last.settings),
        is_edited=len(passes) > 1,
        treatment=treatment,
        passes=tuple(passes),
    )


def list_shown_options(record: Record) -> dict[str, Any]:
    """Return what `get_option_values` gives for the steps of the migrated `record`, without migrating it."""
    options: dict[str, Any] = {}
    for item in record.passes:
        if item.retouch:
            options |= {"retouch": item.retouch} | _select_manner_option(item, item.retouch, None)
        options |= {"craquelure": item.craquelure} if item.craquelure else {}
    return options


def migrate_result(record: Record, path: Path, scan: ImageData) -> Treatment:
    """Return the treatment of the older `record` at `path`, whose result must lie beside it."""
    if not (result_path := locate_result(path, record)).is_file():
        text = f"The result {result_path} is missing. Make it again with: dipst redo {path} -o {result_path}"
        raise InputError(text, code="result_missing", parameter="after", value=path)
    pixels = read_image(result_path, "earlier result").pixels
    chain = _Chain(record, scan, InputLocator(), pixels)
    fill_values, known_masks = chain.recover_fills(pixels)
    if not all(mask.all() for mask in known_masks):
        try:
            for values, is_known, replayed in zip(
                fill_values, known_masks, chain.replay_passes(ignore_progress)[1], strict=True
            ):
                values[~is_known] = replayed[~is_known]
        except InputError as error:
            log.warning("The older record lacks part of a fill, so the pixels over it stand in for it. %s", error)
    return chain.build_treatment(pixels, fill_values)


def replay_record(record: Record, scan: ImageData, locator: InputLocator, progress: ProgressCallback) -> Treatment:
    """Run each pass of the older `record` again, as its release did, and return the treatment."""
    chain = _Chain(record, scan, locator, None)
    return chain.build_treatment(*chain.replay_passes(progress))


class _PassMasks(NamedTuple):
    labels: Survey
    hole: Mask
    """What the pass may have changed."""
    lacuna: Mask
    source: Mask


class _Chain:
    def __init__(self, record: Record, scan: ImageData, locator: InputLocator, pixels: np.ndarray | None) -> None:
        """`pixels` (H, W, C) is the chain's result, if that is at hand."""
        self._record, self._scan, self._locator = record, scan, locator
        self._frame = Box(0, 0, *scan.pixels.shape[:2])
        self._passes: list[_Pass] = list(record.passes)
        self._masks = [self._decode_masks(number, pixels) for number in range(1, len(self._passes) + 1)]
        first = self._passes[0]
        is_selection = bool(first.channel) and not {"mask", "extend"} & first.inputs.keys()
        self._scan_part = record.treatment.scan.replace(alpha_is_selection=is_selection)
        self._replayed_fills: dict[int, Fill] = {}

    def _find_input(self, number: int, role: str, *, is_required: bool = False) -> Path | None:
        if digest := self._passes[number - 1].inputs.get(role):
            with contextlib.suppress(*([] if is_required else [InputError])):
                return self._locator.locate_file(
                    role if number == len(self._passes) else f"{number}.{role}", digest
                )
        return None

    def _decode_masks(self, number: int, pixels: np.ndarray | None) -> _PassMasks:
        item, shape = self._passes[number - 1], self._scan.pixels.shape[:2]
        if item.version > 2 or item.labels_png:
            label_map = decode_mask_base64(item.labels_png or item.mask_png or "", shape)
        else:
            label_map = self._read_labels_from_files(number, pixels)
        lacuna_mask = decode_mask_base64(item.lacunae_png, shape).damage_mask if item.lacunae_png else None
        source_path = self._find_input(number, "texture_source", is_required=pixels is None)
        source_mask = None
        with contextlib.suppress(InputError):
            source_mask = parse_source_mask(source_path, self._scan, item.holes) if source_path else None
        labels = Survey.from_label_map(label_map).replace(excluded=Mask.from_array(label_map.excluded_mask))
        return _PassMasks(labels, *map(Mask.from_array, (label_map.damage_mask, lacuna_mask, source_mask)))

    def _read_labels_from_files(self, number: int, pixels: np.ndarray | None) -> LabelMap:
        """Formats 1 and 2 stored no kinds or exclusions, and format 1 no mask."""
        item, scan = self._passes[number - 1], self._scan
        required_roles = () if pixels is not None else ("exclude",) if item.mask_png else ("mask", "exclude")
        files: dict[str, Any] = {
            role: self._find_input(number, role, is_required=role in required_roles)
            for role in ("mask", "extend", "exclude")
        }
        if "exclude" in item.inputs and not files["exclude"]:
            log.warning(
                "An earlier pass's exclusion mask has moved or changed, so its exclusions are not inherited."
            )
        options = item.select_given(("classes", "channel")) if files["mask"] else {}
        try:
            masks = parse_pass_masks(scan, **files, holes=item.holes, **options)
        except InputError as error:
            if pixels is None and not item.mask_png:
                raise
            log.warning("The kinds and exclusions of an earlier pass are not inherited. %s", error)
            masks = PassMasks(None, None, None)
        if item.mask_png:
            hole_mask = decode_mask_base64(item.mask_png, scan.pixels.shape[:2]).damage_mask
        elif masks.marks or pixels is None:
            marks = masks.marks or LabelMap.from_mask(require_transparent_pixels(scan))
            hole_mask = marks.dilate_damage(item.grow).exclude_pixels(masks.excluded_mask).damage_mask
        else:
            hole_mask = (pixels != scan.pixels).any(axis=-1)
        label_map = LabelMap.from_mask(hole_mask)
        detected = decode_mask_base64(item.detection.mask_png, hole_mask.shape) if item.detection else None
        for kinds in filter(None, (detected, masks.marks)):
            label_map = label_map.add_damage(kinds.dilate_damage(item.grow).select_pixels(hole_mask))
        return label_map.exclude_pixels(None if masks.excluded_mask is None else masks.excluded_mask & ~hole_mask)

    def recover_fills(self, pixels: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Undo the passes from the last. Return each one's imitative values (N, C), and which are known (N,)."""
        hole_counts = np.zeros(pixels.shape[:2], np.uint8)
        for masks in self._masks:
            hole_counts += masks.hole.read(self._frame)
        pixels, is_known = pixels.copy(), np.ones(hole_counts.shape, bool)
        fill_values, known_masks = [], []
        for item, masks in zip(self._passes[::-1], self._masks[::-1], strict=True):
            hole_mask = masks.hole.read(self._frame)
            values, known_mask = pixels[hole_mask], is_known[hole_mask] & (not item.has_manner)
            if item.unretouched_values:
                values[:], known_mask[:] = decode_values(item.unretouched_values, values.shape, values.dtype), True
            fill_values.append(values)
            known_masks.append(known_mask & (item.strength == 1) | (not item.refilled))
            hole_counts -= hole_mask
            covered_mask = hole_mask & (hole_counts > 0)
            is_known[covered_mask] = bool(item.covered_values)
            if item.covered_values:
                pixels[covered_mask] = decode_values(item.covered_values, pixels[covered_mask].shape, pixels.dtype)
        return fill_values[::-1], known_masks[::-1]

    def _build_fill(self, number: int) -> Fill:
        """Return a pass as a fill without pixels."""
        item, masks = self._passes[number - 1], self._masks[number - 1]
        options = item.select_given(_FILL_OPTIONS) | ({"trust_rim": True} if item.version == 1 else {})
        notices: tuple[Notice, ...] = ()
        if margin := options.pop("grow", None):
            text = f"The marks were widened by {margin} pixels, and the damage map counts that margin."
            notices = (Notice(code="margin_counted", text=text),)
        unread_mask = masks.labels.excluded.read(self._frame) | masks.lacuna.read(self._frame)
        detected = item.detection and decode_mask_base64(item.detection.mask_png, unread_mask.shape)
        return Fill(
            **{name: getattr(item, name) for name in ("variant", "evidence", "precision", "history", "versions")},
            region=masks.hole,
            unread=Mask.from_array(unread_mask & ~masks.hole.read(self._frame)),
            source=masks.source,
            settings={"method": "synthesis", "seed": item.seed} | item.settings,
            options=options,
            inputs={role: digest for role, digest in item.inputs.items() if role != "source"},
            detected=Survey.from_label_map(detected).damage if detected else None,
            notices=notices,
            started=item.started,
            seconds=item.seconds,
        )

    def _find_rim(self, fill: Fill, image: ImageData) -> np.ndarray:
        from dipst_tf.detection.rims import find_damaged_rim

        hole_mask = fill.region.read(self._frame)
        if fill.options.get("trust_rim"):
            return np.zeros_like(hole_mask)
        invalid_mask = hole_mask | fill.unread.read(self._frame)
        if (transparent_mask := self._scan_part.find_transparent_pixels(image)) is not None:
            invalid_mask |= transparent_mask
        return find_damaged_rim(
            MaskedImage(image.pixels, hole_mask, invalid_mask, detect_encoding(image, invalid_mask))
        )

    def replay_passes(self, progress: ProgressCallback) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the chain's result (H, W, C), and each pass's imitative values (N, C)."""
        image = dataclasses.replace(self._scan, pixels=self._scan.pixels.copy())
        imitative_pixels, fill_values = image.pixels.copy(), []
        untrusted_mask = np.zeros(image.pixels.shape[:2], bool)
        for number, (item, masks) in enumerate(zip(self._passes, self._masks, strict=True), 1):
            pass_progress = scale_progress(progress, (number - 1) / len(self._passes), 1 / len(self._passes))
            treatment = Treatment(scan=self._scan_part.replace(dpi=item.dpi))
            hole_mask = masks.hole.read(self._frame)
            values = (imitative_pixels if item.unretouched else image.pixels)[hole_mask]
            if item.craquelure is not None:
                craquelure = Craquelure(amount=item.craquelure, region=masks.hole)
                treatment = treatment.replace(labels=Survey(excluded=masks.labels.excluded), craquelure=craquelure)
            else:
                fill = self._build_fill(number)
                invalid_mask = fill.unread.read(self._frame) | self._find_rim(fill, image) | untrusted_mask
                if item.refilled:
                    through_mask = select_seeded_components(hole_mask | untrusted_mask, hole_mask)
                    canvas = Canvas(treatment, dataclasses.replace(image, pixels=image.pixels.copy()))
                    canvas.scan.pixels[hole_mask] = self._scan.pixels[hole_mask]
                    values = self._replay_fill(number, canvas, through_mask, invalid_mask, pass_progress)
                    values = imitative_pixels[hole_mask] = values[hole_mask[through_mask]]
                # As a rim, the invalid pixels are read by hatching and not by a neutral tone, as they were then.
                fill = fill.replace(pixels=encode_values(values), unread=Mask(), rim=Mask.from_array(invalid_mask))
                treatment = treatment.replace(
                    labels=Survey(damage={UNCLASSIFIED_NAME: fill.rim}),
                    fills=(fill,),
                    presentation=_PassPresentation.from_pass(item, masks),
                )
                untrusted_mask[hole_mask] = bool(item.retouch) or item.strength < 1
                untrusted_mask |= masks.lacuna.read(self._frame)
            fill_values.append(values)
            for layer in Renderer(treatment, image).render_layers().layers:
                for patch in layer.patches:
                    patch.paste(image.pixels, self._frame)
        return image.pixels, fill_values

    def _replay_fill(
        self,
        number: int,
        canvas: Canvas,
        hole_mask: np.ndarray,
        invalid_mask: np.ndarray,
        progress: ProgressCallback,
    ) -> np.ndarray:
        fill, options = self._locator.rebuild_options(self._build_fill(number), number, len(self._passes))
        fill = fill.replace(region=Mask.from_array(hole_mask), unread=Mask.from_array(invalid_mask))
        fill = compute_fill(canvas, fill, options.model_copy(update={"trust_rim": True}), progress)[0].fill
        self._replayed_fills[number] = fill
        return decode_values(
            fill.pixels, (fill.region.pixel_count, canvas.scan.pixels.shape[2]), canvas.scan.pixels.dtype
        )

    def build_treatment(self, pixels: np.ndarray, fill_values: Sequence[np.ndarray]) -> Treatment:
        """Return a treatment that renders to `pixels` (H, W, C). `fill_values` is each pass's imitation."""
        frame = self._frame
        labels = Survey(excluded=self._masks[-1].labels.excluded)
        treatment = self._record.treatment.replace(scan=self._scan_part, labels=labels)
        filled_mask, left_mask = np.zeros((2, frame.height, frame.width), bool)
        is_replayable = True
        for number, (item, masks) in enumerate(zip(self._passes, self._masks, strict=True), 1):
            hole_mask, lacuna_mask = masks.hole.read(frame), masks.lacuna.read(frame)
            if item.refilled:
                fill = self._build_fill(number)
                if replayed := self._replayed_fills.get(number):
                    fill = fill.replace(inputs=replayed.inputs)
                fill = self._add_evidence_images(fill, pixels).replace(
                    pixels=encode_values(fill_values[number - 1]),
                    rim=Mask.from_array(self._find_rim(fill, self._scan)),
                    is_replayable=is_replayable,
                )
                labels = treatment.labels.add_damage(masks.labels.read_damage(frame))
                treatment = treatment.replace(
                    fills=(*treatment.fills, fill), labels=labels.add_damage(LabelMap.from_mask(lacuna_mask))
                )
                filled_mask |= hole_mask
                left_mask |= lacuna_mask & (item.lacunae == "leave")
            else:
                files = tuple(digest for role, digest in item.inputs.items() if role != "source" and digest.path)
                treatment = treatment.replace(
                    labels=treatment.labels.replace(files=treatment.labels.files + files)
                )
            if item.craquelure is not None:
                region = masks.hole if "within" in item.inputs else None
                treatment = treatment.replace(craquelure=Craquelure(amount=item.craquelure, region=region))
            else:
                treated_mask = hole_mask | lacuna_mask
                region = None if treated_mask[filled_mask].all() else Mask.from_array(treated_mask)
                treatment = self._add_presentation(treatment, item, Edit(None, None, region, item.seed))  # type: ignore[arg-type]
            is_replayable &= not (item.craquelure or item.retouch or item.lacunae_png or item.strength < 1)
        return self._keep_flattened_pixels(treatment, pixels, filled_mask, left_mask & ~filled_mask)

    def _add_presentation(self, treatment: Treatment, item: _Pass, edit: Edit) -> Treatment:
        edit = edit._replace(
            canvas=Canvas(treatment.replace(scan=treatment.scan.replace(dpi=item.dpi)), self._scan)
        )
        is_reset = item.refilled or item.unretouched
        lacunae = item.lacunae if item.refilled or item.lacunae != "leave" else None  # it left no earlier fill
        presentation = treatment.presentation
        for group, name, default in (("retouch", item.retouch, "none"), ("lacunae", lacunae, "imitate")):
            if name or is_reset:
                options: dict[str, Any] = {group: name or default} | _select_manner_option(item, name, AUTOMATIC)
                options |= {"lacuna_size": item.lacuna_size or AUTOMATIC} if group == "lacunae" and name else {}
                presentation = presentation.edit(PresentationOptions(**options), edit)
        if item.refilled:
            presentation = presentation.edit(PresentationOptions(strength=item.strength), edit)
        return treatment.replace(presentation=presentation)

    def _keep_flattened_pixels(
        self, treatment: Treatment, pixels: np.ndarray, filled_mask: np.ndarray, left_mask: np.ndarray
    ) -> Treatment:
        canvas = Canvas(treatment, self._scan)
        imitative_pixels = canvas.picture.render(self._frame)
        changed_mask = ((pixels != imitative_pixels) & (pixels == pixels)).any(axis=-1)  # NaN differs from itself
        if left_mask.any():  # a lacuna that is left now has an imitative fill under it
            options = FillOptions(config="dipst_draft")
            fill = Fill(
                region=Mask.from_array(left_mask),
                unread=Mask.from_array(canvas.find_invalid_pixels(with_transparent=False) & ~left_mask),
                settings=serialize_settings(options.settings),
            )
            treatment = treatment.replace(
                fills=(*treatment.fills, compute_fill(canvas, fill, options, ignore_progress)[0].fill)
            )
        if treatment.craquelure.amount:
            outcome = treatment.craquelure.describe_fading(int(np.count_nonzero(changed_mask & ~filled_mask)))
            treatment = treatment.replace(craquelure=treatment.craquelure.replace(outcome=outcome))
        if not changed_mask.any() and treatment.steps == Treatment(scan=treatment.scan).steps:
            return treatment
        flattened = Flattened(
            fill_count=len(treatment.fills),
            region=Mask.from_array(changed_mask),
            pixels=encode_values(pixels[changed_mask]),
            hidden=Mask.from_array(left_mask),
        )
        return treatment.replace(flattened=flattened)

    def _add_evidence_images(self, fill: Fill, pixels: np.ndarray) -> Fill:
        """Format 2 stored no images of a guide or sketch, so compute them again if its files are unchanged."""
        if not fill.evidence or fill.evidence.sources_png:
            return fill
        from dipst_tf.guidance.composition import build_guidance

        hole_mask = fill.region.read(self._frame)
        image = dataclasses.replace(self._scan, pixels=np.where(hole_mask[..., None], self._scan.pixels, pixels))
        encoding = detect_encoding(self._scan, hole_mask)
        guide, points, sketch = (
            fill.inputs[role].find_file() if role in fill.inputs else None
            for role in ("guide", "guide_points", "sketch")
        )
        with contextlib.suppress(InputError):
            masked_image = MaskedImage(image.pixels, hole_mask, None, encoding)
            guidance = build_guidance(masked_image, image, encoding, guide, points, sketch, ignore_progress)
            images = GuidanceSummary.from_guidance(guidance, hole_mask).model_dump(
                include={"guide_jpeg", "sources_png"}
            )
            return fill.replace(evidence=fill.evidence.replace(**images)) if guide or sketch else fill
        return fill


def _select_manner_option(item: _Pass, manner: str | None, default: str | None) -> dict[str, Any]:
    """Return the pass's tone or stroke width, whichever `manner` takes."""
    name = get_manner_option(manner)
    return {name: getattr(item, name) or default} if name else {}


class _PassPresentation(Presentation, frozen=True):
    """The presentation of one pass alone, whose lacunae are those that it stored."""

    stored_lacunae: Mask

    def _find_lacunae(self, canvas: Canvas, filled_mask: np.ndarray) -> np.ndarray:
        return filled_mask & self.stored_lacunae.read(canvas.frame)

    @classmethod
    def from_pass(cls, item: _Pass, masks: _PassMasks) -> "_PassPresentation":
        manners = {
            group: [{"name": name} | _select_manner_option(item, name, None)]
            for group, name in {"retouch": item.retouch, "lacunae": item.lacunae}.items()
            if name
        }
        fields = {"strength": [{"amount": item.strength}], "seed": item.seed, "stored_lacunae": masks.lacuna}
        return cls.model_validate(manners | fields)


def find_unlisted_sidecars(
    record: Record,
    variants: Mapping[int, tuple[Path, Path, Record]],
    uncertainty_map_path: Path,
    report_path: Path,
) -> set[Path]:
    """Format 1 listed no sidecars, so recognise them by their content.

    Args:
        record: The record of the first variant.
        variants: The image path, record path and record of each further variant on disk, by its index.
        uncertainty_map_path: Where the run would have written its uncertainty map.
        report_path: Where it would have written its report.
    """
    sidecars, first = set(), record.passes[-1]
    for index, (image_path, record_path, variant) in variants.items():
        is_own = any((item.inputs, item.seed) == (first.inputs, first.seed + index) for item in variant.passes)
        if is_own and image_path.is_file() and variant.matches_file(image_path):
            sidecars |= {image_path, record_path, uncertainty_map_path}
    if report_path.is_file() and record.pixels_sha256.encode() in report_path.read_bytes():
        sidecars.add(report_path)
    return sidecars

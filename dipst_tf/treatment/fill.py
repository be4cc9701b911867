"""A fill: a region, how it was inpainted, and its imitative pixels."""

import datetime
import functools
import os
import platform
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic

from dipst_tf.core.errors import InputError
from dipst_tf.core.messages import Option
from dipst_tf.core.settings import PLAIN_TEXT, SYSTEM_ROOTS, Settings
from dipst_tf.imaging.files import get_source_path
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.methods.registry import METHOD_NAMES, find_method, get_method_spec
from dipst_tf.methods.settings_loader import derive_variant_settings, load_settings
from dipst_tf.treatment.evidence import GuidanceSummary
from dipst_tf.treatment.options import ImageInput, Options, declare_option
from dipst_tf.treatment.parts import FileDigest, Mask, Notice, Part

if TYPE_CHECKING:
    from dipst_tf.imaging.grain import SourceTexture

SETTING_OPTIONS = "method", "config", "overrides", "seed", "model", "server"
"""The options that a fill's `settings` stand for."""
MIN_EVIDENCE_WEIGHT = 0.005  # under this mean weight, a guide or a sketch counts as unused
_DOMINANT_EVIDENCE_WEIGHT = 0.95
_PACKAGES = (
    *("dipst-tf", "tensorflow", "keras", "numpy", "scipy", "pillow", "tifffile"),
    *("opencv-python-headless", "onnxruntime", "pypatchmatch"),
)
_PathInput = pydantic.SkipValidation[str | os.PathLike[str] | None]


class FillOptions(Options, frozen=True):
    method: str | None = declare_option("The config's method, or else synthesis.", "|".join(METHOD_NAMES))
    config: _PathInput = declare_option("A recipe, such as dipst_paper.yaml, or your own.", "NAME|FILE")
    overrides: pydantic.SkipValidation[Mapping[str, Any] | None] = declare_option(
        "Settings that replace the config's, such as steps=50.", "KEY=VALUE"
    )
    seed: pydantic.SkipValidation[int | None] = declare_option("The same seed gives the same image.", "N")
    model: _PathInput = declare_option("Your own generator for gan or hybrid, not the shipped one.", "RUN|FILE")
    server: str | None = declare_option("A served generator for gan.", "HOST:PORT")
    grow: int = declare_option("Widen the losses by this much.", "PX", default=0, ge=0, le=256)
    trust_rim: bool = declare_option("Draw on the paint beside the mask even if it is damaged.", default=False)
    guide: ImageInput = declare_option("An old photograph, an infrared image or a copy.", "PICTURE", role="guide")
    guide_points: Any = declare_option(
        "Matching points, a pair on each line: x, y, the guide's x, y.",
        "FILE",
        role="guide_points",
        per_painting=False,
    )
    sketch: ImageInput = declare_option("Contours in black, and colours in their own.", "LAYER", role="sketch")
    style: ImageInput = declare_option(
        "An image whose brushwork the fill takes on.", "PICTURE", role="style", per_painting=False
    )
    source: ImageInput = declare_option("Take texture only from here.", "MASK", role="texture_source")
    variants: pydantic.SkipValidation[int] = declare_option(
        "Make this many different fills, and a map of where they disagree.", "N", default=1
    )
    history: Path | None = declare_option(
        "Write the optimiser's loss terms and predictions as it runs.", "DIRECTORY"
    )

    @functools.cached_property
    def settings(self) -> Settings:
        needs_optimizer = self.style is not None or self.history is not None
        return load_settings(
            self.method,
            self.config,
            self.overrides,
            seed=self.seed,
            model=self.model,
            server=self.server,
            needs_optimizer=needs_optimizer,
        )

    @property
    def has_guidance(self) -> bool:
        return self.guide is not None or self.sketch is not None

    @property
    def input_paths(self) -> tuple[Path, ...]:
        return *super().input_paths, *filter(None, map(get_source_path, (self.config, self.model)))

    def check_method(self) -> None:
        """Refuse an option that the method cannot use."""
        settings, method = self.settings, get_method_spec(self.settings)
        derive_variant_settings(settings, self.variants)
        guidance = (
            method.uses_synthesis,
            "takes no guide or sketch",
            "guidance",
            "the default method, dipst or hybrid",
        )
        requirements = {
            "style": (method.takes_style(settings), "with these settings has no style term", "style", "dipst"),
            "history": (
                method.has_optimizer(settings),
                "with these settings runs no optimiser",
                "history",
                "dipst",
            ),
            "guide": guidance,
            "sketch": guidance,
            "source": (method.takes_source, "also draws on other paint", "source", "the default method"),
        }
        for name, (is_supported, reason, code, methods) in requirements.items():
            if (value := getattr(self, name)) is not None and not is_supported:
                raise InputError(
                    Option(name),
                    f" cannot apply: method {settings.method} {reason}.",
                    hint=(f"Use {methods}, or leave it out.",),
                    code=f"{code}_unsupported",
                    value=get_source_path(value),
                )

    def hash_inputs(self, known_digests: Mapping[str, FileDigest] | None = None) -> dict[str, FileDigest]:
        """Return the digest of each input, generator and TLS roots file, by its role in a record."""
        settings, model = self.settings, getattr(self.settings, "model", None)
        digests = {
            role: (known_digests or {}).get(role) or FileDigest.from_source(source)
            for role, source in self.sources.items()
        }
        for role, weights in get_method_spec(settings).weights(settings).items():
            if weights.chosen_by_model:
                digests[role] = FileDigest.from_file(weights.find(model), is_installed=model is None)
        if roots_file := _get_tls_roots_file(settings):
            digests["server_tls"] = FileDigest.from_file(roots_file)
        return digests


class Fill(Part, frozen=True):
    region: Mask
    unread: Mask = Mask()
    """The other pixels that it could not read: the exclusions, and marked damage that had no fill."""
    source: Mask = Mask()
    """The only paint that it took texture from, if the user chose any."""
    settings: dict[str, Any]
    options: dict[str, Any] = pydantic.Field(default_factory=dict)
    """The other options that were given, without the files."""
    inputs: dict[str, FileDigest] = pydantic.Field(default_factory=dict)
    detected: dict[str, Mask] | None = None
    """What detection found, by kind, if it ran."""
    variant: tuple[int, int] | None = None
    """Which of how many variants it is, counted from 1, if there were several."""
    is_replayable: bool = True
    """False if it drew on an older record's flattened passes, so that only its stored pixels give it."""

    pixels: str = ""
    """Its values in `region`, as `encode_values` gives them."""
    rim: Mask = Mask()
    """The damaged paint beside `region`, which it did not read."""
    evidence: GuidanceSummary | None = None
    precision: str | None = None
    history: FileDigest | None = None
    notices: tuple[Notice, ...] = ()
    versions: dict[str, str] = pydantic.Field(default_factory=dict)
    started: str = ""
    seconds: float = 0

    @property
    def method(self) -> str:
        return self.settings["method"]

    def list_used_inputs(self) -> list[str]:
        """Return the roles of the guide, sketch, style and texture source, as far as they shaped the fill."""
        evidence = self.evidence or GuidanceSummary(fit=None, on_guide=0, on_sketch=0)
        is_used = {
            "guide": evidence.on_guide >= MIN_EVIDENCE_WEIGHT,
            "sketch": not any(notice.code.startswith("sketch_") for notice in self.notices),
            "style": bool(self.precision),
            "texture_source": True,
        }
        return [role for role in is_used if role in self.inputs and is_used[role] and self.region]

    def describe(self) -> list[str]:
        """Return the report's sentences on how the region was marked and filled."""
        names = {role: digest.name for role, digest in self.inputs.items()}
        used_roles, evidence = self.list_used_inputs(), self.evidence
        sentences = []
        if self.options.get("marks_detected"):
            sentences.append("They were proposed by automatic detection, and accepted or corrected by hand.")
        elif "mask" in names:
            sentences.append(f"They were marked in {names['mask']}.")
        if self.detected is not None:
            means = "automatically"
            if "extend" in names:
                means = f"by carrying the marks in {names['extend']} out to the damage's edge"
            elif "examples" in names:
                means = f"from the examples in {names['examples']}"
            sentences.append(f"{'More' if 'mask' in names else 'They'} were found {means}.")
        if "within" in names:
            sentences.append(f"Only the area in {names['within']} was treated.")
        if margin := self.options.get("grow"):
            sentences.append(f"The marks were widened by {margin} pixels, a margin that is not counted as damage.")
        if not self.region:
            return sentences
        if self.variant:
            sentences.append("This is variant {} of {} equally plausible fills.".format(*self.variant))
        weights = {"guide": evidence.on_guide, "sketch": evidence.on_sketch} if evidence else {}
        weights = {role: weight for role, weight in weights.items() if role in used_roles}
        sentences += [
            f"{weight:.0%} of the fill rests on the {role} {names[role]}." for role, weight in weights.items()
        ]
        method = find_method(self.method, self.settings.get("scope"))
        description = (not self.precision and method.description_without_network) or method.description
        if sum(weights.values()) >= _DOMINANT_EVIDENCE_WEIGHT:
            description = "Its colour and grain were matched to the paint around it."
        elif weights:
            description = f"Beyond that evidence, {description[0].lower()}{description[1:]}"
        sentences.append(description)
        if "style" in used_roles:
            sentences.append(f"Its brushwork follows {names['style']}.")
        if "texture_source" in used_roles:
            sentences.append(f"Its texture was taken only from the area in {names['texture_source']}.")
        return sentences


def sample_source_texture(masked_image: MaskedImage, source: Mask, seed: int) -> "SourceTexture | None":
    """Return the texture of the valid paint in `source`, or None if `source` is empty."""
    if not source:
        return None
    from dipst_tf.imaging.grain import SourceTexture

    if not (texture := SourceTexture(masked_image, source.read(masked_image.frame), seed)):
        raise InputError(
            Option("source"),
            f" marks too little intact paint among its {source.pixel_count:,} pixels.",
            hint=("Mark a wider area, outside the losses and exclusions.",),
            code="source_empty",
            value=source.pixel_count,
        )
    return texture


def serialize_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings as JSON values, with each file by its name alone. A fill's inputs hold the paths."""
    paths = {"model": getattr(settings, "model", None), "server_tls": _get_tls_roots_file(settings)}
    return settings.model_dump(mode="json") | {
        key: Path(path).resolve().name for key, path in paths.items() if path
    }


def _get_tls_roots_file(settings: Settings) -> str | None:
    tls = getattr(settings, "server_tls", None)
    return tls if getattr(settings, "server", None) and tls not in (SYSTEM_ROOTS, PLAIN_TEXT) else None


@functools.cache
def get_software_versions() -> dict[str, str]:
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return {name: metadata.version(name) for name in _PACKAGES} | system


def get_utc_time() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def measure_time(start_time: datetime.datetime) -> dict[str, Any]:
    """Return the fields `started` and `seconds` of work that began at `start_time` and ends now."""
    seconds = round((get_utc_time() - start_time).total_seconds(), 2)
    return {"started": start_time.isoformat(timespec="seconds"), "seconds": seconds}

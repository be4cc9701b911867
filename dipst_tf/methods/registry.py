"""The registry of methods, which the command line, the studio, records and replay all read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from dipst_tf.core.config_files import suggest_choice
from dipst_tf.core.errors import InputError
from dipst_tf.core.settings import (
    DipstSettings,
    GanSettings,
    HybridSettings,
    PaperSettings,
    PatchSettings,
    Settings,
    SynthesisSettings,
    TvSettings,
)
from dipst_tf.networks.weights import GENERATOR, VGG16, WeightsSpec

_MAX_WINDOW_SIZE = 1280  # pixels; PatchMatch takes gigabytes for a larger region
_MAX_GENERATOR_WINDOW_SIZE = 768  # pixels; every architecture fits in memory at this size
_SYNTHESIS_DESCRIPTION = "The fill takes its colours and brushwork from the painting's own intact parts."


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    """Each callable field takes the method's settings."""

    name: str
    scope: str | None = None
    title: str
    """Shown in the studio."""
    description: str
    """A sentence for the report."""
    description_without_network: str | None = None
    """Replaces it if the holes were too thin to reach the method's network."""
    config_name: str
    settings: type[Settings]
    entry_point: str
    """MODULE:FUNCTION, which takes a job and the settings and yields fills. It is imported only to be run."""
    weights: Callable[[Any], Mapping[str, WeightsSpec]] = lambda _: {}
    """The trained networks that this process may load, by their role in a record."""
    takes_style: Callable[[Any], bool] = lambda _: False
    has_optimizer: Callable[[Any], bool] = lambda _: False
    takes_source: bool = False
    """A mask of the only paint whose texture it may use."""
    takes_variants: bool = True
    max_window_size: int | None = _MAX_WINDOW_SIZE
    """The longest side that it takes at once, the settings' `context` included. None is the whole frame."""
    is_textured: bool = True
    uses_synthesis: bool = False
    """Whether it builds on synthesis, and so takes a guide or a sketch, and fills cracks and lacunae first."""


def _optimizes_style(settings: DipstSettings) -> bool:
    return settings.steps > 0 and settings.style_image_weight > 0


METHODS = (
    MethodSpec(
        name="synthesis",
        title="Standard",
        description=_SYNTHESIS_DESCRIPTION,
        config_name="synthesis.yaml",
        settings=SynthesisSettings,
        entry_point="dipst_tf.methods.synthesis:inpaint_synthesis",
        takes_source=True,
        uses_synthesis=True,
    ),
    MethodSpec(
        name="dipst",
        scope="losses",
        title="DIP-ST: closer, and far slower",
        description="The fill is made from the painting's own intact parts, and refined by the DIP-ST optimiser.",
        description_without_network=_SYNTHESIS_DESCRIPTION,
        config_name="dipst.yaml",
        settings=DipstSettings,
        entry_point="dipst_tf.methods.dipst:inpaint_dipst",
        weights=lambda settings: {"weights": VGG16} if settings.steps else {},
        takes_style=_optimizes_style,
        has_optimizer=lambda settings: settings.steps > 0,
        uses_synthesis=True,
    ),
    MethodSpec(
        name="hybrid",
        scope="losses",
        title="Advised by a trained network: better in large losses",
        description="The fill draws on the painting, advised by a network trained on other painters' work.",
        description_without_network=_SYNTHESIS_DESCRIPTION,
        config_name="hybrid.yaml",
        settings=HybridSettings,
        entry_point="dipst_tf.methods.dipst:inpaint_hybrid",
        weights=lambda settings: {"generator": GENERATOR} | ({"weights": VGG16} if settings.steps else {}),
        takes_style=_optimizes_style,
        has_optimizer=lambda settings: settings.steps > 0,
        uses_synthesis=True,
        max_window_size=_MAX_GENERATOR_WINDOW_SIZE,
    ),
    MethodSpec(
        name="gan",
        title="The trained network alone: quick",
        description="The fill is that of a network trained on other paintings.",
        config_name="gan_restore.yaml",
        settings=GanSettings,
        entry_point="dipst_tf.methods.gan:inpaint_gan",
        weights=lambda settings: {} if settings.server else {"weights": GENERATOR},
        takes_variants=False,
        max_window_size=_MAX_GENERATOR_WINDOW_SIZE,
    ),
    MethodSpec(
        name="patch",
        title="Copy patches",
        description="The fill is made of patches copied from the intact paint.",
        config_name="patch.yaml",
        settings=PatchSettings,
        entry_point="dipst_tf.methods.patchmatch:inpaint_patchmatch",
    ),
    MethodSpec(
        name="tv",
        title="Smooth fill, for hairline cracks",
        description="The fill is a smooth blend of the colours around it.",
        config_name="tv.yaml",
        settings=TvSettings,
        entry_point="dipst_tf.methods.tv:inpaint_total_variation",
        takes_variants=False,
        is_textured=False,
    ),
    MethodSpec(
        name="dipst",
        scope="frame",
        title="The paper's DIP-ST: an hour or more",
        description="The fill is that of a network fitted to the intact paint and to a style.",
        config_name="dipst_paper.yaml",
        settings=PaperSettings,
        entry_point="dipst_tf.methods.deep_image_prior:inpaint_deep_image_prior",
        weights=lambda settings: {"weights": VGG16} if settings.style_weight else {},
        takes_style=lambda settings: settings.style_weight > 0,
        has_optimizer=lambda _: True,
        max_window_size=None,
    ),
    MethodSpec(
        name="dip",
        scope="frame",
        title="The paper's TV-DIP: slow",
        description="The fill is that of a network fitted to the intact paint.",
        config_name="dipst_paper.yaml",
        settings=PaperSettings,
        entry_point="dipst_tf.methods.deep_image_prior:inpaint_deep_image_prior",
        has_optimizer=lambda _: True,
        max_window_size=None,
    ),
)
METHOD_NAMES = tuple(dict.fromkeys(method.name for method in METHODS))


def find_method(name: str, scope: object = None) -> MethodSpec:
    """Return the method of that `name` and `scope`, or without a scope the first of that name."""
    if name not in METHOD_NAMES:
        text = f"Unknown method {name!r}. {suggest_choice(name, METHOD_NAMES)}"
        raise InputError(text, code="invalid_value", parameter="method", value=name)
    specs = [method for method in METHODS if method.name == name]
    for method in specs:
        if scope in (None, method.scope):
            return method
    text = f"Method {name} has no scope {scope!r}. It takes {' or '.join(m.scope or 'none' for m in specs)}."
    raise InputError(text, code="invalid_value", parameter="scope", value=scope)


def get_method_spec(settings: Settings) -> MethodSpec:
    return find_method(settings.method, getattr(settings, "scope", None))

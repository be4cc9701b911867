"""The step that gives each filled pixel its manner. It always starts from the imitative fill."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pydantic

from dipst_tf.core.errors import make_inapplicable_error
from dipst_tf.imaging.colour import parse_colour
from dipst_tf.imaging.resolution import Length
from dipst_tf.masks.labels import CRACKS
from dipst_tf.masks.lacunae import compute_default_lacuna_size, find_lacunae
from dipst_tf.masks.pass_masks import unite_masks
from dipst_tf.retouching.stroke_width import compute_stroke_width
from dipst_tf.treatment.canvas import Canvas
from dipst_tf.treatment.options import Fraction, Options, declare_option
from dipst_tf.treatment.parts import Mask, Notice, Part
from dipst_tf.treatment.picture import Layer, LazyPatch, Picture
from dipst_tf.treatment.step import Edit, Outcome, Step

AUTOMATIC = "auto"


class _MannerSpec(NamedTuple):
    account: str
    option: str | None = None
    """The further option that it takes."""


_MANNERS = {
    "none": _MannerSpec(""),
    "imitate": _MannerSpec(""),
    "tratteggio": _MannerSpec("hatched in fine upright strokes (tratteggio)", "stroke_width"),
    "dots": _MannerSpec("stippled in dots", "stroke_width"),
    "neutral": _MannerSpec("given a neutral tone", "tone"),
    "lighter": _MannerSpec("made a step lighter and cooler"),
    "abstract": _MannerSpec("hatched in the surrounding colours, with no forms", "stroke_width"),
    "leave": _MannerSpec("left as they are"),
}
_UNUSED_REASONS = {"tone": "no fill is to be neutral", "stroke_width": "no fill is to be hatched or dotted"}
_LACUNA_LABELS = {"neutral": "neutral lacunae", "abstract": "hatched lacunae", "leave": "lacunae left"}


def get_manner_option(manner: str | None) -> str | None:
    """Return the further option that `manner` takes: "tone", "stroke_width" or None."""
    return _MANNERS[manner].option if manner in _MANNERS else None


class PresentationOptions(Options, frozen=True):
    retouch: Literal["tratteggio", "dots", "neutral", "lighter", "none"] | None = declare_option(
        "Make the fills visible from near. none removes the retouching."
    )
    lacunae: Literal["neutral", "abstract", "leave", "imitate"] | None = declare_option(
        "Treat wide losses in this way. imitate treats them like the others."
    )
    lacuna_size: str | float | None = declare_option(
        "A wider loss is a lacuna. Default: a tenth of the longer side.", "N[mm]|auto"
    )
    tone: str | None = declare_option("The colour of a neutral fill, such as '#c8bca8'.", "COLOUR|auto")
    stroke_width: str | float | None = declare_option("The width of hatching and dots.", "N[mm]|auto")
    strength: Fraction | None = declare_option("Under 1, damage is toned down, not removed.", "0..1")

    @pydantic.field_validator("lacuna_size", "stroke_width", "tone")
    @classmethod
    def _validate_text(cls, value: Any, info: pydantic.ValidationInfo) -> Any:
        if value not in (None, AUTOMATIC):
            (parse_colour if info.field_name == "tone" else Length.parse)(str(info.field_name), value)
        return value


class Manner(Part, frozen=True):
    name: Literal["none", "imitate", "tratteggio", "dots", "neutral", "lighter", "abstract", "leave"]
    tone: str | None = None
    stroke_width: str | float | None = None
    region: Mask | None = None
    """None is everywhere."""

    @property
    def is_imitative(self) -> bool:
        return not _MANNERS[self.name].account


class Strength(Part, frozen=True):
    amount: Fraction
    region: Mask | None = None


def _add_setting[Setting: Manner | Strength](
    settings: tuple[Setting, ...], setting: Setting, *, is_default: bool
) -> tuple[Setting, ...]:
    """Return `settings` with `setting` on top, and without those that it covers."""
    kept: list[Setting] = [item for item in settings if setting.region not in (None, item.region)]
    return () if is_default and not kept else (*kept, setting)


def _split_pixels[Setting: Manner | Strength](
    settings: Sequence[Setting], mask: np.ndarray, canvas: Canvas
) -> Iterator[tuple[Setting, np.ndarray]]:
    """Yield each of `settings` with the True pixels of `mask` (H, W) for which it is the topmost, if any."""
    for setting in reversed(settings):
        own_mask = mask if setting.region is None else mask & setting.region.read(canvas.frame)
        if own_mask.any():
            yield setting, own_mask
        if setting.region is None:
            return
        mask = mask & ~own_mask


class Presentation(Step, frozen=True):
    """In each tuple, a later setting covers an earlier one within its region."""

    option_group: ClassVar[type[Options]] = PresentationOptions

    retouch: tuple[Manner, ...] = ()
    lacunae: tuple[Manner, ...] = ()
    """In a lacuna it takes precedence over `retouch`."""
    strength: tuple[Strength, ...] = ()
    lacuna_size: float | None = None
    """In pixels, so that another resolution changes no loss into a lacuna or back."""
    seed: int | None = None
    source: Mask | None = None
    """The seed and the texture source of the manners. Without them, the first fill's count."""

    def edit(self, options: PresentationOptions, edit: Edit) -> Self:
        groups = {"retouch": self.retouch, "lacunae": self.lacunae}
        named_groups = [group for group in groups if getattr(options, group)]
        for group in named_groups:
            manner = Manner(name=getattr(options, group), region=edit.fill_region)
            if groups[group] and not manner.is_imitative:
                manner = groups[group][-1].replace(name=manner.name, region=manner.region)
            groups[group] = _add_setting(groups[group], manner, is_default=manner.is_imitative)
        for name, reason in _UNUSED_REASONS.items():
            if (value := getattr(options, name)) is not None:
                groups = _set_manner_option(groups, named_groups, name, value, reason)
        step = self.replace(**groups)

        if options.lacuna_size not in (None, AUTOMATIC):
            if not step.lacunae:
                raise make_inapplicable_error(
                    "lacuna_size", "no treatment of lacunae is chosen", options.lacuna_size
                )
            size = Length.parse("lacuna_size", options.lacuna_size).to_pixels(edit.canvas.resolution)
            step = step.replace(lacuna_size=size)
        elif options.lacuna_size or not step.lacunae:
            step = step.replace(lacuna_size=None)
        if options.strength is not None:
            strength = Strength(amount=options.strength, region=edit.fill_region)
            step = step.replace(strength=_add_setting(step.strength, strength, is_default=options.strength == 1))
        if edit.source and all(manner.name != "neutral" for manner in step.retouch + step.lacunae):
            raise make_inapplicable_error("source", "without a mask, only a neutral tone takes texture from it")
        if not step.retouch and not step.lacunae:
            step = step.replace(seed=None, source=None)
        else:
            step = step.replace(
                seed=step.seed if edit.seed is None else edit.seed, source=edit.source or step.source
            )
        step.fix_stroke_widths(edit.canvas)  # refuses a width that this resolution cannot give
        return step

    def fix_stroke_widths(self, canvas: Canvas) -> Self:
        """Return the same presentation with every stroke width in pixels, so that no resolution affects it."""

        def fix_width(manner: Manner) -> Manner:
            if _MANNERS[manner.name].option != "stroke_width":
                return manner
            width = compute_stroke_width(manner.stroke_width, canvas.resolution, canvas.scan.pixels.shape)
            return manner.replace(stroke_width=width)

        return self.replace(
            retouch=tuple(map(fix_width, self.retouch)), lacunae=tuple(map(fix_width, self.lacunae))
        )

    def get_option_values(self) -> dict[str, Any]:
        manner = next((item for item in reversed(self.retouch) if not item.is_imitative), None)
        if not manner:
            return {}
        option = _MANNERS[manner.name].option
        return {"retouch": manner.name} | ({option: getattr(manner, option)} if option else {})

    def build_layer(self, canvas: Canvas, below: Picture) -> Layer | None:
        if not (self.retouch or self.lacunae or self.strength):
            return None
        from dipst_tf.treatment.manners import list_blended_tiles, list_manner_tiles

        fixed = self.fix_stroke_widths(canvas)
        filled_mask = other_mask = canvas.last_fill_numbers > 0
        strengths = [item for item in _split_pixels(self.strength, filled_mask, canvas) if item[0].amount < 1]
        hidden_masks = [mask for strength, mask in strengths if not strength.amount]
        lacuna_mask = self._find_lacunae(canvas, filled_mask)
        assignments, texts = [], {}
        for manner, mask in _split_pixels(fixed.lacunae, lacuna_mask, canvas):
            if not manner.is_imitative:
                assignments.append((manner, mask, True))
                other_mask = other_mask & ~mask
        if self.lacunae and not assignments:
            texts["no_lacunae"] = (
                f"No filled loss is wider than {self._get_lacuna_size(canvas):g} pixels, so none is a lacuna."
            )
        last_region = canvas.fills[-1].region if len(canvas.fills) > 1 else Mask()
        if last_region and not other_mask[last_region.box.slices][last_region.read(last_region.box)].any():
            texts["fill_in_lacuna"] = "The last fill lies in a lacuna, so it shows only if lacunae are imitated."
        for manner, mask in _split_pixels(fixed.retouch, other_mask, canvas):
            if not manner.is_imitative:
                assignments.append((manner, mask, False))
        if self.retouch and all(is_lacuna for *_, is_lacuna in assignments):
            texts["nothing_retouched"] = "There is no fill for the retouching to apply to."

        hidden_masks += [mask for manner, mask, _ in assignments if manner.name == "leave"]
        if (hidden_mask := unite_masks(*hidden_masks)) is not None:
            assignments = [
                (manner, shown_mask, is_lacuna)
                for manner, mask, is_lacuna in assignments
                if (shown_mask := mask if manner.name == "leave" else mask & ~hidden_mask).any()
            ]
            strengths = [(item, mask & ~hidden_mask if item.amount else mask) for item, mask in strengths]
        tiles: list[LazyPatch] = []
        for manner, mask, is_lacuna in assignments:
            if manner.name != "leave":
                tiles += list_manner_tiles(
                    self, manner, lacuna_mask if is_lacuna else other_mask, mask, canvas, below
                )
        retouched = below.add_layer(Layer("manners", list(tiles)))
        for strength, mask in strengths:
            tiles += list_blended_tiles(strength.amount, mask, canvas, retouched) if strength.amount else []
        outcome = _describe_presentation(assignments, strengths).replace(
            notices=tuple(Notice(code=code, text=text) for code, text in texts.items())
        )
        # More threads would only add memory.
        return Layer("Presentation", tiles, hidden_mask, lambda _: outcome, thread_count=2)

    def _get_lacuna_size(self, canvas: Canvas) -> float:
        return self.lacuna_size or compute_default_lacuna_size(canvas.scan.pixels.shape)

    def _find_lacunae(self, canvas: Canvas, filled_mask: np.ndarray) -> np.ndarray:
        """Return the filled pixels of lacunae. A loss counts whole, even if a region left part of it unfilled."""
        if not self.lacunae:
            return filled_mask
        labels = canvas.read_labels()
        margin = canvas.treatment.max_margin
        damage_mask, crack_mask = labels.damage_mask | filled_mask, labels.dilate_damage(margin).values == CRACKS
        return filled_mask & find_lacunae(damage_mask, self._get_lacuna_size(canvas), crack_mask, margin)


def _set_manner_option(
    groups: dict[str, tuple[Manner, ...]], named_groups: Sequence[str], name: str, value: Any, reason: str
) -> dict[str, tuple[Manner, ...]]:
    """Set the option `name` in the manners that the request names, or if it names none, in all that take it."""
    targets = [
        manner
        for group, manners in groups.items()
        for manner in (manners[-1:] * (group in named_groups) if named_groups else manners)
        if _MANNERS[manner.name].option == name
    ]
    if not targets and value != AUTOMATIC:
        raise make_inapplicable_error(name, reason, value)
    update = {name: None if value == AUTOMATIC else value}
    return {
        group: tuple(
            item.replace(**update) if any(item is target for target in targets) else item for item in manners
        )
        for group, manners in groups.items()
    }


def _describe_presentation(
    assignments: Sequence[tuple[Manner, np.ndarray, bool]], strengths: Sequence[tuple[Strength, np.ndarray]]
) -> Outcome:
    """`assignments` holds each manner with its pixels, and whether they are lacunae."""
    labels, account, total_count = [], [], 0
    regions: dict[str, list[np.ndarray]] = {}
    for manner, mask, is_lacuna in assignments:
        spec, pixel_count = _MANNERS[manner.name], int(np.count_nonzero(mask))
        text = spec.account + (f" ({manner.tone})" if spec.option == "tone" and manner.tone else "")
        total_count += pixel_count * (manner.name != "leave")
        labels.append(_LACUNA_LABELS[manner.name] if is_lacuna else manner.name)
        if is_lacuna:
            regions.setdefault(f"These losses were not imitated, but {text}:", []).append(mask)
        else:
            account.append(
                f"So that they can be told from the original, {pixel_count:,} filled pixels were {text}."
            )
    for strength, mask in strengths:
        if pixel_count := int(np.count_nonzero(mask)):
            total_count = max(total_count, pixel_count * bool(strength.amount))
            labels.append(f"at {strength.amount:.0%} strength")
            effect = (
                f"toned down by {strength.amount:.0%}, and not removed" if strength.amount else "left as it is"
            )
            account.append(f"In {pixel_count:,} pixels the damage was {effect}.")
    return Outcome(
        pixel_count=total_count,
        label=", ".join(dict.fromkeys(labels)),
        account=tuple(account),
        regions={text: Mask.from_array(unite_masks(*masks)) for text, masks in regions.items()},
    )

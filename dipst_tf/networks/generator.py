"""The GAN's generators. Each takes an image on [-1, 1] and a mask that is 1 at the pixels to fill."""

import functools
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dipst_tf.core.atomic import write_atomically
from dipst_tf.core.backend import Tensor, keras, ops
from dipst_tf.core.errors import InputError
from dipst_tf.networks.attention import ContextualAttention
from dipst_tf.networks.gated import GatedConv2D, PartialConv2D, PlainConv2D
from dipst_tf.networks.input_features import BorrowedStrokes, SmoothFill
from dipst_tf.networks.precision import use_precision
from dipst_tf.networks.weights import GENERATOR_FORMAT, read_layout

SIZE_MULTIPLE = 16  # pixels
_RESIDUAL_GAIN = 4  # textures and corrections are small beside colours, so the network sees them amplified
_MAX_TEXTURE_WEIGHT = 0.7  # two uncorrelated textures at 0.7 have the power of one
_TEXTURE_GATE_BIAS = 1.5  # logits

Convolution = type[PlainConv2D]


@keras.saving.register_keras_serializable("dipst_tf")
class Generator(keras.Model):
    """Maps an image (N, H, W, 3) and a hole mask (N, H, W, 1) to the "fill" and to each "stage_N".

    H and W are multiples of 16. The pixel losses apply to the stages. The image is never read under the mask. The
    precision is not saved, since it depends on the hardware.
    """

    def __init__(self, architecture: str, widths: Sequence[int], *, precision: str = "float32") -> None:
        image = keras.Input((None, None, 3))
        hole_mask = keras.Input((None, None, 1))
        with use_precision(precision):
            stages = _ARCHITECTURES[architecture](ops.where(hole_mask > 0.5, 0.0, image), hole_mask, widths)
        outputs = {name: ops.cast(stage, "float32") for name, stage in stages.items()}
        super().__init__([image, hole_mask], outputs, name="generator")
        self.architecture, self.widths = architecture, list(widths)

    def get_config(self) -> dict[str, Any]:
        return {"version": GENERATOR_FORMAT, "architecture": self.architecture, "widths": self.widths}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Generator":
        return cls(config["architecture"], config["widths"])


def _concatenate_channels(*parts: Tensor) -> Tensor:
    return keras.layers.Concatenate()(parts)


def _apply_encoder(features: Tensor, conv: Convolution, widths: Sequence[int]) -> Tensor:
    """Map `features` (N, H, W, C) to (N, H / 4, W / 4, widths[-1])."""
    features = conv(widths[0], 5)(features)
    for width in widths[1:]:
        features = conv(width)(conv(width, stride=2)(features))
    return conv(widths[-1])(features)


def _apply_dilated_layers(features: Tensor, conv: Convolution, width: int) -> Tensor:
    """Apply convolutions with dilations 2, 4, 8 and 16 to `features` (N, H, W, C)."""
    for dilation in (2, 4, 8, 16):
        features = conv(width, dilation=dilation)(features)
    return features


def _apply_decoder(features: Tensor, conv: Convolution, widths: Sequence[int]) -> Tensor:
    """Map `features` (N, H / 4, W / 4, C) to an image (N, H, W, 3) on [-1, 1]."""
    narrow, middle, wide = widths
    features = conv(wide)(conv(wide)(features))
    features = conv(middle)(conv(middle, upsample=True)(features))
    features = conv(narrow // 2)(conv(narrow, upsample=True)(features))
    return PlainConv2D(3, activation="tanh")(features[..., : narrow // 2] if conv is PartialConv2D else features)


def _build_one_stage(image: Tensor, hole_mask: Tensor, widths: Sequence[int], conv: Convolution) -> dict:
    """Build the coarse stage of Yu et al. (2019)."""
    features = _concatenate_channels(image, 1 - hole_mask if conv is PartialConv2D else hole_mask)
    fill = _apply_decoder(
        _apply_dilated_layers(_apply_encoder(features, conv, widths), conv, widths[-1]), conv, widths
    )
    return {"stage_1": fill, "fill": fill}


def _build_two_stages(image: Tensor, hole_mask: Tensor, widths: Sequence[int]) -> dict:
    """Build both stages of Yu et al. (2019). The second has a dilated branch and a contextual attention branch."""
    narrow, middle, wide = widths
    conv = GatedConv2D
    coarse = _build_one_stage(image, hole_mask, widths, conv)["fill"]
    composite = ops.where(hole_mask > 0.5, ops.cast(coarse, "float32"), image)

    dilated = conv(middle)(conv(narrow, stride=2)(conv(narrow, 5)(composite)))
    dilated = _apply_dilated_layers(conv(wide)(conv(wide)(conv(middle, stride=2)(dilated))), conv, wide)
    attended = conv(middle)(conv(narrow, stride=2)(conv(narrow, 5)(composite)))
    attended = conv(wide, activation="relu")(conv(wide)(conv(wide, stride=2)(attended)))
    attended = conv(wide)(conv(wide)(ContextualAttention()(attended, hole_mask)))
    fill = _apply_decoder(_concatenate_channels(dilated, attended), conv, widths)
    return {"stage_1": coarse, "stage_2": fill, "fill": fill}


def _build_unet(image: Tensor, hole_mask: Tensor, widths: Sequence[int]) -> dict:
    """Build a gated residual U-Net that mixes two smooth fills and two shifted textures, and adds a correction."""

    def make_gated_layer(width: int, stride: int = 1) -> GatedConv2D:
        initializer = keras.initializers.VarianceScaling(
            1.8**2, distribution="uniform"
        )  # offsets the initial gate of 1/2
        return GatedConv2D(width, stride=stride, initializer=initializer)

    def apply_residual_blocks(features: Tensor, dilations: Sequence[int]) -> Tensor:
        for dilation in dilations:
            # The identity path preserves the scale here. A branch of equal scale would double the variance.
            branch = GatedConv2D(features.shape[-1], dilation=dilation, initializer="glorot_uniform")
            features = features + branch(features)
        return features

    vertical, horizontal = (SmoothFill(axis)(image, hole_mask) for axis in (1, 2))
    smooth = (horizontal + vertical) / 2
    anisotropy = horizontal - vertical
    textures = [BorrowedStrokes(axis)(image, hole_mask) for axis in (1, 2)]
    features = make_gated_layer(widths[0])(
        _concatenate_channels(
            smooth, hole_mask, *(_RESIDUAL_GAIN * feature for feature in (anisotropy, *textures))
        )
    )
    skips = []
    for width in widths[1:]:
        skips.append(features)
        features = apply_residual_blocks(make_gated_layer(width, stride=2)(features), [1])
    features = apply_residual_blocks(features, [2, 4, 2, 1])
    for skip, dilations in zip(reversed(skips), ([1, 2, 1], [2, 1, 1], [1, 1], []), strict=True):
        features = (
            keras.layers.UpSampling2D()(PlainConv2D(skip.shape[-1], 1, activation="linear")(features)) + skip
        )
        features = apply_residual_blocks(make_gated_layer(skip.shape[-1])(features), dilations)
    head_initializer = keras.initializers.VarianceScaling(0.3**2, "fan_avg", "uniform")
    head = ops.cast(PlainConv2D(6, activation="linear", initializer=head_initializer)(features), "float32")
    direction_logit, *texture_logits = ops.split(head[..., 3:], 3, axis=-1)
    colours = smooth + hole_mask * (ops.tanh(direction_logit) * anisotropy + head[..., :3] / _RESIDUAL_GAIN)
    mixed_texture = sum(
        ops.sigmoid(logit + _TEXTURE_GATE_BIAS) * texture
        for logit, texture in zip(texture_logits, textures, strict=True)
    )
    # A pixel loss would suppress any misplaced texture, so it applies to the colours alone.
    return {"stage_1": colours, "fill": colours + hole_mask * _MAX_TEXTURE_WEIGHT * mixed_texture}


_ARCHITECTURES: dict[str, Callable[[Tensor, Tensor, Sequence[int]], dict]] = {
    "gated": functools.partial(_build_one_stage, conv=GatedConv2D),
    "partial": functools.partial(_build_one_stage, conv=PartialConv2D),
    "plain": functools.partial(_build_one_stage, conv=PlainConv2D),
    "attention": _build_two_stages,
    "gated_unet": _build_unet,
}


def load_generator(path: Path, precision: str = "float32") -> Generator:
    """Load a generator's .keras file, to compute in `precision`."""
    # Only weights are taken from the file, so it cannot name code to run.
    generator = Generator(**read_layout(path), precision=precision)
    try:
        generator.load_weights(path)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The weights in {path} are damaged. Use another copy.",
            code="model_invalid",
            parameter="model",
            value=path,
        ) from error
    return generator


def save_generator(generator: Generator, path: Path) -> None:
    """Write `generator` to a .keras file atomically."""
    with tempfile.TemporaryDirectory() as temporary_directory, write_atomically(path) as file:
        temporary_path = Path(temporary_directory, "generator.keras")
        generator.save(temporary_path)
        file.write(temporary_path.read_bytes())

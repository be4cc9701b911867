"""Runs the paper's recipe: the study that fixes its style term's scale, then the paper's own experiments.

OUT gets the network's whole drawings. One that is there is scored and not made again, so a stopped study resumes.
Under KERAS_BACKEND=jax it only makes them, since scoring needs TensorFlow.
"""

import argparse
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from dipst_tf.cli.terminal import print_table
from dipst_tf.core import process
from dipst_tf.imaging.colour import to_rgb
from dipst_tf.imaging.masked_image import MaskedImage
from dipst_tf.imaging.pixels import to_uint8
from dipst_tf.methods.job import Job
from dipst_tf.methods.settings_loader import load_settings

process.configure_process()
from dipst_tf.core.backend import USES_JAX  # noqa: E402
from dipst_tf.evaluation import read_painting, score  # noqa: E402

if USES_JAX:
    from paper_jax import inpaint_deep_image_prior
else:
    from dipst_tf.methods.deep_image_prior import inpaint_deep_image_prior

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--study", action="append", choices=["scaling", "full", "sweep"], help="default: all")
parser.add_argument("--only", default="*", help="the runs whose names match this pattern")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
data, out = arguments.data, arguments.out


class Run(NamedTuple):
    name: str
    truth: np.ndarray
    hole_mask: np.ndarray
    beta: float = 0.01
    steps: int = 3000
    style: np.ndarray | None = None
    """None is the intact paint."""
    published: Path | None = None

    def load_or_compute_output(self) -> np.ndarray:
        path = self.published or out / f"{self.name}_seed{arguments.seed}.png"
        if not path.exists():
            overrides = {"style_weight": self.beta, "steps": self.steps}
            settings = load_settings(None, "dipst_paper", overrides, seed=arguments.seed)
            masked_image = MaskedImage(self.truth * ~self.hole_mask[..., None], self.hole_mask)
            job = Job(masked_image, None if self.style is None else to_rgb(self.style))
            Image.fromarray(to_uint8(next(inpaint_deep_image_prior(job, settings)).rgb)).save(path)
        return np.array(Image.open(path).convert("RGB"))


def load_painting(name: str, size: int, directory: str = "paper") -> np.ndarray:
    return read_painting(data / directory / "paintings" / f"{name}.jpg", "painting", size).pixels


def load_paper_case(name: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    mask = Image.open(data / "paper" / "masks" / f"{name}.jpg").convert("L").resize((size, size))
    return load_painting(name, size), np.array(mask) < 128


def list_scaling_runs() -> Iterator[Run]:
    """At the paper's size, on a painting that the paper does not use."""
    hole_mask = np.zeros((512, 512), bool)
    hole_mask[80:208, 96:224] = hole_mask[304:416, 256:432] = True
    for beta in (0.00125, 0.005, 0.02):
        yield Run(f"gachet_beta{beta}", load_painting("vangogh_dr_gachet", 512, "cases"), hole_mask, beta, 1000)


def list_full_runs() -> Iterator[Run]:
    styles = {
        "starry_night": load_painting("starry_night_shifted", 512),
        "wheatstacks": None,
        "versus_medici": None,
    }
    for name, style in styles.items():
        for method, beta in {"dipst": 0.01, "dip": 0}.items():
            yield (actual := Run(f"{name}_{method}", *load_paper_case(name, 512), beta, style=style))
            reference = data / "paper" / "published" / f"{actual.name}.png"
            if reference.exists():
                yield actual._replace(name=f"{actual.name}_published", published=reference)


def list_sweep_runs() -> Iterator[Run]:
    """Small and short: the coherent style at four betas, and an alien one at the paper's."""
    coherent = (("starry_night_shifted", beta) for beta in (0, 0.001, 0.01, 0.1, 1))
    for style, beta in [*coherent, ("versus_medici", 0.01)]:
        yield Run(
            f"{style}_beta{beta}", *load_paper_case("starry_night", 128), beta, 600, load_painting(style, 128)
        )


def build_row(run: Run) -> list[str]:
    drawing = run.load_or_compute_output()
    scores, fit = (
        score(drawing, run.truth, run.hole_mask),
        peak_signal_noise_ratio(run.truth[~run.hole_mask], drawing[~run.hole_mask]),
    )
    return [run.name, f"{fit:.1f}", *(f"{scores[column]:.3f}" for column in ("psnr", "ssim", "lpips", "detail"))]


out.mkdir(parents=True, exist_ok=True)
studies = {"scaling": list_scaling_runs, "full": list_full_runs, "sweep": list_sweep_runs}
for study in arguments.study or studies:
    runs = [run for run in studies[study]() if fnmatch(run.name, arguments.only)]
    for run in runs:
        run.load_or_compute_output()
    if not USES_JAX:
        print_table([study, "Fit to intact paint", "PSNR", "SSIM", "LPIPS", "Detail"], map(build_row, runs))

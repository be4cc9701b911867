"""Restores a painting with DIP-ST and plots the optimiser's history.

python examples/restore_dipst.py [PAINTING MASK OUTPUT]
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import dipst_tf

examples = Path(__file__).parent
painting, mask, output = sys.argv[1:] or (examples / "damaged.png", examples / "mask.png", "out/example.png")
force = not sys.argv[1:]  # only the example's own output is replaced
plot_path = Path(output).with_suffix(".history.png")
if plot_path.exists() and not force:
    sys.exit(f"{plot_path} exists. Choose another OUTPUT.")

# This runs the prior network, TV and the Gram term in every loss. config="dipst_paper.yaml" takes an hour.
result = dipst_tf.restore(painting, mask, method="dipst")
result.save(output, force=force)
print(f"Filled {result.lost.sum()} pixels and wrote {output}")

optimization = result.history[0]
figure = Figure(figsize=(12, 7), layout="constrained")
loss_row, prediction_row = figure.subfigures(2, height_ratios=[1, 2])
for axes, (name, values) in zip(
    loss_row.subplots(1, len(optimization.losses)), optimization.losses.items(), strict=True
):
    axes.plot(values)
    axes.set(title=name, xlabel="step")
steps = list(optimization.predictions)
for axes, step in zip(prediction_row.subplots(1, 3), (steps[0], steps[len(steps) // 2], steps[-1]), strict=True):
    axes.imshow(optimization.predictions[step])
    axes.set(title=f"prediction at step {step}", xticks=[], yticks=[])
figure.savefig(plot_path)
print(f"Wrote {plot_path}")

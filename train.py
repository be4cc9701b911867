"""python train.py --config gan.yaml [--data FOLDER] [--out RUN] [--set KEY=VALUE]..."""

from dipst_tf.cli import main

main("train")

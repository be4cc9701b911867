# Adapts the shipped weights to a folder of your own: train.py --config gan_finetune.yaml --data FOLDER
version: 1
base: gan_shipped.yaml
initial_weights: shipped
painting_side: 1024
augmentation: flip

# The strokes would fade while a new discriminator learnt to judge, so the texture loss takes its place.
perceptual_weight: 0.8
texture_weight: 1.5
adversarial_weight: 0.0
discriminator_widths: [1]  # unused, so the smallest

batch_size: 2
epochs: 100000
max_steps: 600
learning_rate: 1.5e-4
warmup_steps: 20
decay_steps: null
average_decay: 0.99
checkpoint_every: 100

# The recipe of the shipped weights (docs/model_card.md). Other keys are as in gan.yaml.
version: 1
masks: mixed
augmentation: strong

architecture: gated_unet
widths: [24, 48, 96, 128, 128]
discriminator_widths: [64, 128, 256, 256, 1]

l2_weight: 2.0
perceptual_weight: 0.2
adversarial_weight: 0.004
adversarial_from_step: 3700

batch_size: 32
epochs: 1000
max_steps: 10400
learning_rate: 5.0e-4
discriminator_learning_rate: 2.0e-4
betas: [0.8, 0.99]
warmup_steps: 300
decay_steps: 10400
clip_norm: 1.0
average_decay: 0.999
checkpoint_every: 1000

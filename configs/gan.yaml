# The gated-convolution GAN as in Wang (2023), after Yu et al. (2019). Keys: docs/training.md.
version: 1
seed: 0
precision: auto

data: kaggle:herbulaneum/oil-painting-images
validation_share: 0.05
painting_side: 256
size: 256
masks: free_form
augmentation: flip

architecture: gated
widths: [24, 48, 96]
discriminator_widths: [64, 128, 256, 256, 256, 256]
initial_weights: null

l1_weight: 1.0
l2_weight: 0.0
perceptual_weight: 0.0
texture_weight: 0.0
adversarial_weight: 1.0
adversarial_from_step: 0

batch_size: 16
epochs: 100
max_steps: null
optimizer: adam
learning_rate: 1.0e-4
discriminator_learning_rate: 1.0e-4
betas: [0.5, 0.999]
warmup_steps: 0
decay_steps: null
clip_norm: null
average_decay: 0.0

checkpoint_every: 50

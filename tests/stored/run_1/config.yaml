version: 1
seed: 0
precision: float32
data: paintings
validation_share: 0.05
painting_side: 256
size: 32
masks: free_form
augmentation: flip
architecture: gated
widths:
- 4
- 4
- 8
discriminator_widths:
- 4
- 8
initial_weights: null
l1_weight: 1.0
l2_weight: 0.0
perceptual_weight: 0.0
adversarial_weight: 1.0
adversarial_from_step: 0
batch_size: 4
epochs: 100
max_steps: 4
learning_rate: 0.0001
discriminator_learning_rate: 0.0001
betas:
- 0.5
- 0.999
warmup_steps: 3
decay_steps: null
clip_norm: 0.01
average_decay: 0.5
checkpoint_every: 2

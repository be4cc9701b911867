# Our recipe for a CPU, not the paper's: its generator and its two losses, with a smaller batch, crop and discriminator,
# a lower adversarial weight, and another optimiser and schedule. Other keys are as in gan.yaml.
version: 1
size: 192
discriminator_widths: [32, 64, 128, 1]

adversarial_weight: 0.02
adversarial_from_step: 1500

batch_size: 2
epochs: 100000
max_steps: 6000
optimizer: muon
learning_rate: 1.5e-3
discriminator_learning_rate: 1.0e-3
betas: [0.9, 0.99]
warmup_steps: 50
decay_steps: 6000
clip_norm: 1.0
average_decay: 0.995
checkpoint_every: 500

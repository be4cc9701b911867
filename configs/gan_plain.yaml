# A rival in the GAN paper: plain convolutions. Other keys are as in gan.yaml.
version: 1
architecture: plain

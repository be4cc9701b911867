# A rival in the GAN paper: partial convolutions (Liu et al. 2018). Other keys are as in gan.yaml.
version: 1
architecture: partial

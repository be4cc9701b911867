# A rival in the GAN paper: two stages, with contextual attention (Yu et al. 2018, 2019). Other keys are as in gan.yaml.
version: 1
architecture: attention

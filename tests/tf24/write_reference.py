"""Writes reference.npz from the GAN paper's own setup, which shares no code with dipst_tf.

Run it on Python 3.8: pip install tensorflow==2.4.4 tensorflow-addons==0.13.0 "typeguard<3"
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

rng = np.random.default_rng(0)
values = {"versions": np.array([tf.__version__, tfa.__version__])}


def sample_named_array(name, *shape):
    values[name] = rng.normal(0, 0.5, shape).astype(np.float32)
    return values[name]


def gated(name, stride, dilation):
    """Two convolutions, as the paper writes it, and one Adam step on their L1 loss."""
    layers = [
        tf.keras.layers.Conv2D(4, 3, stride, "same", dilation_rate=dilation, activation=activation)
        for activation in ("elu", "sigmoid")
    ]
    for part, layer in zip(("feature", "gate"), layers):  # noqa: B905  (Python 3.8)
        layer.build(picture.shape)
        layer.set_weights(
            [sample_named_array(f"{name}_{part}_kernel", 3, 3, 3, 4), sample_named_array(f"{name}_{part}_bias", 4)]
        )
    weights = layers[0].weights + layers[1].weights
    with tf.GradientTape() as tape:
        output = layers[0](picture) * layers[1](picture)
        loss = tf.reduce_mean(tf.abs(output - sample_named_array(f"{name}_target", *output.shape)))
    gradients = tape.gradient(loss, weights)
    tf.keras.optimizers.Adam(1e-4, 0.5, 0.999).apply_gradients(zip(gradients, weights))  # noqa: B905
    values[f"{name}_output"] = output.numpy()
    values[f"{name}_kernel_gradient"] = np.concatenate(gradients[::2], -1)
    values[f"{name}_kernel_after"] = np.concatenate([weight.numpy() for weight in weights[::2]], -1)


picture = sample_named_array("picture", 2, 10, 13, 3)
gated("plain", 1, 1)
gated("strided", 2, 1)
gated("dilated", 1, 4)

spectral = tfa.layers.SpectralNormalization(tf.keras.layers.Conv2D(6, 5, 2, "same", activation=tf.nn.leaky_relu))
spectral.build(picture.shape)
spectral.layer.set_weights(
    [sample_named_array("spectral_kernel", 5, 5, 3, 6), sample_named_array("spectral_bias", 6)]
)
spectral.u.assign(sample_named_array("spectral_u", 1, 6))
values["spectral_output"] = spectral(picture, training=True).numpy()
values["spectral_normalised"] = spectral.layer.kernel.numpy()

real, fake = 4 * sample_named_array("real_scores", 2, 4, 4, 5), 4 * sample_named_array("fake_scores", 2, 4, 4, 5)
values["discriminator_loss"] = tf.keras.losses.Hinge()([1.0], real) + tf.keras.losses.Hinge()([-1.0], fake)
l1 = tf.keras.losses.MeanAbsoluteError()(picture, sample_named_array("prediction", *picture.shape))
values["generator_loss"] = l1 - tf.reduce_mean(fake)

np.savez_compressed(Path(__file__).with_name("reference.npz"), **values)

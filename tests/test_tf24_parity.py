"""Today's layers and losses against values from TensorFlow 2.4.4 and tensorflow-addons 0.13."""

import numpy as np
import pytest
from conftest import ROOT

from dipst_tf.core.runtime import keras, tf
from dipst_tf.networks.discriminator import SpectralConv2D
from dipst_tf.networks.gated import GatedConv2D
from dipst_tf.training import losses
from dipst_tf.training.config import load_training_config

OLD = dict(np.load(ROOT / "tests" / "tf24" / "reference.npz"))


@pytest.mark.parametrize(("name", "stride", "dilation"), [("plain", 1, 1), ("strided", 2, 1), ("dilated", 1, 4)])
def test_the_gated_layer_and_an_adam_step_on_it(name, stride, dilation):
    layer = GatedConv2D(4, stride=stride, dilation=dilation)
    layer.build(OLD["picture"].shape)
    layer.set_weights(
        [np.concatenate([OLD[f"{name}_feature_{w}"], OLD[f"{name}_gate_{w}"]], -1) for w in ("kernel", "bias")]
    )
    with tf.GradientTape() as tape:
        output = layer(OLD["picture"])
        loss = losses.compute_l1(output, OLD[f"{name}_target"])
    gradients, recipe = tape.gradient(loss, layer.weights), load_training_config("gan.yaml")
    keras.optimizers.Adam(recipe.learning_rate, *recipe.betas).apply(gradients, layer.weights)
    np.testing.assert_allclose(output, OLD[f"{name}_output"], atol=1e-5)
    np.testing.assert_allclose(gradients[0], OLD[f"{name}_kernel_gradient"], atol=1e-7)
    np.testing.assert_allclose(layer.kernel.numpy(), OLD[f"{name}_kernel_after"], atol=1e-6, rtol=0)


def test_the_spectrally_normalised_kernel():
    layer = SpectralConv2D(6, 5, stride=2, activation="leaky_relu")
    layer.build(OLD["picture"].shape)
    layer.set_weights([OLD["spectral_kernel"], OLD["spectral_bias"], np.zeros((75, 1)), OLD["spectral_u"].T])
    layer.run_power_iteration()
    np.testing.assert_allclose(layer.compute_normalized_kernel(), OLD["spectral_normalised"], atol=1e-6)
    np.testing.assert_allclose(layer(OLD["picture"]), OLD["spectral_output"], atol=1e-5)


def test_both_losses():
    real, fake = 4 * OLD["real_scores"], 4 * OLD["fake_scores"]
    generator_loss = losses.compute_l1(OLD["prediction"], OLD["picture"]) + losses.compute_generator_hinge(fake)
    assert float(losses.compute_discriminator_hinge(real, fake)) == pytest.approx(
        OLD["discriminator_loss"], rel=1e-5
    )
    assert float(generator_loss) == pytest.approx(OLD["generator_loss"], rel=1e-5)

"""The detector's head: a per-pixel network over frozen features. `detection/head.py` runs it on a scan."""

from dipst_tf.core.backend import keras

_BROAD_WIDTH = 64
_FINE_WIDTH = 24
_DROPOUT_RATE = 0.25


def build_detector_head(broad_input_count: int, fine_input_count: int) -> keras.Model:
    """Build the model that maps a pixel's broad (N, B) and fine (N, F) inputs to crack and loss logits (N, 2)."""
    broad_inputs, fine_inputs = keras.Input((broad_input_count,)), keras.Input((fine_input_count,))
    hidden = keras.layers.Dense(_BROAD_WIDTH, "relu", name="broad")(
        keras.layers.Dropout(_DROPOUT_RATE)(broad_inputs)
    )
    link = keras.layers.Dense(_FINE_WIDTH, use_bias=False, name="link")(hidden)
    hidden = keras.layers.ReLU()(link + keras.layers.Dense(_FINE_WIDTH, name="fine")(fine_inputs))
    return keras.Model(
        [broad_inputs, fine_inputs], keras.layers.Dense(2, name="output")(hidden), name="detector_head"
    )

"""Several GPUs and several machines, through tf.distribute."""

import os

from dipst_tf.core.errors import InputError
from dipst_tf.core.runtime import tf


def choose_strategy(batch_size: int) -> tf.distribute.Strategy:
    """The cluster in TF_CONFIG, or else this machine's GPUs, or else one device."""
    if os.environ.get("TF_CONFIG"):
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except ValueError as error:
            raise InputError(
                f"TF_CONFIG does not describe a cluster: {error}",
                code="invalid_value",
                parameter="TF_CONFIG",
                value=os.environ["TF_CONFIG"],
            ) from error
    elif len(tf.config.get_visible_devices("GPU")) > 1:
        strategy = tf.distribute.MirroredStrategy()
    else:
        strategy = tf.distribute.get_strategy()
    if batch_size % strategy.num_replicas_in_sync:
        raise InputError(
            f"batch_size must be a multiple of the {strategy.num_replicas_in_sync} devices that share it, "
            f"not {batch_size}.",
            code="invalid_value",
            parameter="batch_size",
            value=batch_size,
        )
    return strategy


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return strategy.extended.should_checkpoint


def is_equal_across_workers(strategy: tf.distribute.Strategy, *numbers: int) -> bool:
    """Whether every worker holds the same `numbers`."""
    local_values = strategy.run(tf.function(lambda: tf.constant([numbers], tf.int64), autograph=False))
    return bool(tf.reduce_all(strategy.gather(local_values, axis=0) == numbers))

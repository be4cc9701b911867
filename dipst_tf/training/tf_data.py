"""The tf.data pipeline. Paintings are read as they are needed, so a set may be larger than memory."""

from collections.abc import Iterator

from dipst_tf.core.runtime import tf
from dipst_tf.training.base_trainer import Batch, to_batch
from dipst_tf.training.config import TrainingConfig
from dipst_tf.training.examples import TrainingExamples

_MAX_EXAMPLE_COUNT = 2**62


def iterate_training_batches(
    examples: TrainingExamples, config: TrainingConfig, first_step: int, strategy: tf.distribute.Strategy
) -> Iterator[Batch]:
    """A step's examples are the same however many replicas share them."""
    square = [config.size] * 2

    @tf.autograph.experimental.do_not_convert
    def load_example(index: tf.Tensor) -> Batch:
        pixels, hole_mask = tf.numpy_function(
            lambda n: examples[int(n)], [index], [tf.uint8, tf.bool], stateful=False
        )
        return to_batch(tf.ensure_shape(pixels, [*square, 3]), tf.ensure_shape(hole_mask, square))

    def build_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
        indices = tf.data.Dataset.range(first_step * config.batch_size, _MAX_EXAMPLE_COUNT)
        indices = indices.shard(context.num_input_pipelines, context.input_pipeline_id)
        batch_size = context.get_per_replica_batch_size(config.batch_size)
        return indices.map(load_example, tf.data.AUTOTUNE, deterministic=True).batch(batch_size, True).prefetch(2)

    return iter(strategy.distribute_datasets_from_function(build_dataset))

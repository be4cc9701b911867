"""Digital restoration of damaged paintings. See `restore`."""

from dipst_tf.core.errors import DipstError, DivergedError, InputError
from dipst_tf.pipeline.api import detect, restore
from dipst_tf.pipeline.api import map as map
from dipst_tf.pipeline.detect import Detection
from dipst_tf.pipeline.replay import redo
from dipst_tf.pipeline.result import Restoration

__all__ = ["Detection", "DipstError", "DivergedError", "InputError", "Restoration", "detect", "redo", "restore"]

from importlib.util import find_spec

import tensorflow as tf

_library = find_spec("scale._ops")
if not _library:
    raise ImportError("these are scale's sources: install its wheel, and import it elsewhere")

scale = tf.load_op_library(_library.origin).scale

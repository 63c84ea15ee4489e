"""Run in a real TensorFlow: `save KIND…` makes models, and `load` tries those in its input."""

import json
import os
import sys

import tensorflow as tf


def step(kind):
    """Return a function of a string that uses an op of this kind."""
    if kind == "text":
        import tensorflow_text

        return tensorflow_text.case_fold_utf8
    if kind == "io":
        import tensorflow_io

        return tensorflow_io.experimental.image.decode_hdr
    if kind == "own":
        ops = tf.load_op_library("./scale.so")
        return lambda text: ops.scale(tf.strings.to_number(text), factor=2)
    if kind == "newer":
        return lambda text: tf.raw_ops.CheckPinned(tensor=text)
    if kind == "python":
        return lambda text: tf.py_function(lambda same: same, [text], tf.string)
    if kind == "xla":
        from tensorflow.compiler.tf2xla.python import xla

        return lambda text: xla.sort(tf.strings.to_number([text]))
    return tf.strings.upper


def save(kind):
    module, inner = tf.Module(), tf.function(step(kind))
    # Only a function that a branch calls has the op.
    module.run = tf.function(
        lambda text: tf.cond(text == "", lambda: inner(text), lambda: inner(text)),
        input_signature=[tf.TensorSpec([], tf.string)],
    )
    tf.saved_model.save(module, kind)


def loads(folder, code):
    if not (child := os.fork()):
        try:
            exec(code)
            tf.saved_model.load(folder)
            os._exit(0)
        finally:
            os._exit(1)
    return not os.waitpid(child, 0)[1]


if sys.argv[1] == "save":
    for each in sys.argv[2:]:
        save(each)
else:
    print(
        json.dumps({folder: loads(folder, code) for folder, code in json.load(sys.stdin).items()})
    )

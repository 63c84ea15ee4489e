"""Run in a real TensorFlow: for each line of libraries, try each in a fork and print the outcomes."""

import json
import os
import signal
import sys

import tensorflow as tf


def use(ops):
    if hasattr(ops, "scale"):
        assert tf.function(ops.scale)([1.0, 2.0], factor=3).numpy().tolist() == [3, 6]
    if hasattr(ops, "peek"):
        variable = tf.Variable([4.0])
        assert tf.function(lambda: ops.peek(variable.handle))().numpy().tolist() == [4]
        tf.raw_ops.DestroyResourceOp(resource=ops.make_token(), ignore_lookup_error=False)
    if hasattr(ops, "make_table"):
        assert tf.raw_ops.LookupTableSizeV2(table_handle=ops.make_table()) == 7
    assert tf.unique([1, 1, 2]).y.numpy().tolist() == [1, 2]


def outcome(path):
    pid = os.fork()
    if not pid:
        signal.alarm(20)  # a damaged heap may hang instead
        os.dup2(2, 1)
        status = 2
        try:
            ops = tf.load_op_library(path)
            status = 1
            use(ops)
            status = 0
        finally:
            os._exit(status)
    status = os.waitpid(pid, 0)[1]
    if os.WIFSIGNALED(status):
        return "crashes"
    return ["works", "raises", "does not load"][os.WEXITSTATUS(status)]


for line in sys.stdin:
    print(json.dumps(list(map(outcome, json.loads(line)))), flush=True)

"""Stands in for a step of TensorFlow's WORKSPACE set-up, which an op does not need."""

def tf_workspace2():
    pass

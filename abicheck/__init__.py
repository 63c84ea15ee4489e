"""Check TensorFlow C++ extensions against the TensorFlow they will run on."""

__version__ = "0.1.0"

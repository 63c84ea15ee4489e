"""How a library meets one TensorFlow. Each analysis is a function of a context."""

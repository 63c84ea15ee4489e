"""Reads ELF shared objects. Knows nothing of TensorFlow."""

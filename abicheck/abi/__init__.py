"""Reads TensorFlow's ABI out of any binary: its names, ops, vtables and compiler settings."""

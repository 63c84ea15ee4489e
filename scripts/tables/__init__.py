"""Adds one build of TensorFlow to each of the tables in abicheck/data."""

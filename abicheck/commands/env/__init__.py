"""Checks every TensorFlow extension of an environment, a lock file or an image."""

"""The shipped data on published releases of TensorFlow and of its extensions."""

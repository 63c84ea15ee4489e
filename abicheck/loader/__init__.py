"""What the dynamic loader would do. Knows nothing of TensorFlow."""

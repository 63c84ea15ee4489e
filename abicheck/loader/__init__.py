"""What each system's dynamic loader would do. Knows nothing of TensorFlow."""

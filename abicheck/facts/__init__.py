"""What libraries say about how they were built, and how that meets one TensorFlow."""

"""What one extension library says about itself, whichever TensorFlow it is checked against."""

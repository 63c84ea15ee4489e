"""Finds or fetches the TensorFlow to check against, and reads it without importing it."""

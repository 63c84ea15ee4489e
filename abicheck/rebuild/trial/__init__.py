"""Tries a new wheel in a throwaway environment, with the TensorFlow that it was built for."""

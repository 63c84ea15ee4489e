"""Pythons, wheel tags, manylinux policies and GPUs: the places where a wheel may run."""

"""Reads what a Python project declares in its own files, without running any of them."""

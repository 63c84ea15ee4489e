"""Collects what is to be checked. Each kind of input is a `Source`, in a file of its own.

To add one, write its `collect()`, and have `places.py` recognise it.
"""

"""Stands in for the file of the same name in rules_cc."""

load(":defs.bzl", _cc_library = "cc_library")

cc_library = _cc_library

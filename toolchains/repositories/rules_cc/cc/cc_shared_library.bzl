"""Stands in for the file of the same name in rules_cc."""

load(":defs.bzl", _cc_shared_library = "cc_shared_library")

cc_shared_library = _cc_shared_library

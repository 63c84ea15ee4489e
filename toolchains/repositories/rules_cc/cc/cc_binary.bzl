"""Stands in for the file of the same name in rules_cc."""

load(":defs.bzl", _cc_binary = "cc_binary")

cc_binary = _cc_binary

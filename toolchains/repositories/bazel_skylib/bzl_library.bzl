"""Stands in for the part of bazel_skylib that Bazel's own tools load."""

def bzl_library(name, srcs = [], visibility = None, **_kwargs):
    native.filegroup(name = name, srcs = srcs, visibility = visibility)

"""Lets Bazel 8 load the package of its test tools."""

def sh_binary(name, srcs = [], **_kwargs):
    native.filegroup(name = name, srcs = srcs)

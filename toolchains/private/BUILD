# Holds the implementation of //toolchains:defs.bzl.

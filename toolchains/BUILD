# Holds defs.bzl, the public interface.

# Becomes @bazel_tools//platforms, which Bazel 7 removed and old projects still select on.

package(default_visibility = ["//visibility:public"])

[alias(
    name = name,
    actual = "@platforms//os:" + name,
) for name in [
    "freebsd",
    "linux",
    "osx",
    "windows",
]]

[alias(
    name = name,
    actual = "@platforms//cpu:" + name,
) for name in [
    "aarch64",
    "arm",
    "x86_64",
]]

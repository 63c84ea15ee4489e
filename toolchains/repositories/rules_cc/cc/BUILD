# For Bazel 8, whose own target of this name leads here.
cc_toolchain_alias(
    name = "current_cc_toolchain",
    visibility = ["//visibility:public"],
)

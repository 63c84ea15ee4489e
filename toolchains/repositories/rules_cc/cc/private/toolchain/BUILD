# Every cc_toolchain of Bazel 8 depends on these. abicheck's runs none of them.

[alias(
    name = name,
    actual = "BUILD",
    visibility = ["//visibility:public"],
) for name in [
    "grep-includes",
    "interface_library_builder",
    "link_dynamic_library",
]]

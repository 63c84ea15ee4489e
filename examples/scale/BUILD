load("@abicheck//toolchains:defs.bzl", "abicheck_test")

package(default_visibility = ["//visibility:public"])

cc_binary(
    name = "_scale_ops.so",
    srcs = ["scale_op.cc"],
    linkshared = True,
    deps = [
        "@local_config_tf//:libtensorflow_framework",
        "@local_config_tf//:tf_header_lib",
    ],
)

abicheck_test(
    name = "abi_test",
    size = "small",
    libraries = [":_scale_ops.so"],
)

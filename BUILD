alias(
    name = "example",
    actual = "//examples/scale:_scale_ops.so",
)

test_suite(
    name = "gate",
    tests = ["//examples/scale:abi_test"],
)

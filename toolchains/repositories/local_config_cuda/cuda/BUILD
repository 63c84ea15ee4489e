package(default_visibility = ["//visibility:public"])

[cc_library(name = name) for name in [
    "cuda_headers",
    "cudart",
    "cudart_static",
]]

# Projects select on these. None is ever true.
[config_setting(
    name = name,
    define_values = {"abicheck_stand_in": name},
) for name in [
    "darwin",
    "using_clang",
    "using_nvcc",
]]

load(":cc_config.bzl", "cc_config")
load(":checker.bzl", "checker")
load(":settings.bzl", "SETTINGS")

package(default_visibility = ["//visibility:public"])

exports_files(["checker.json"])

checker(name = "checker")

cc_config(name = "cc_config")

# The compiler lives in abicheck's cache, under a path that changes whenever it does.
filegroup(name = "no_files")

cc_toolchain(
    name = "cc",
    all_files = ":no_files",
    compiler_files = ":no_files",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    supports_param_files = False,
    toolchain_config = ":cc_config",
)

platform(
    name = "platform",
    constraint_values = [
        "@platforms//cpu:" + SETTINGS["machine"],
        "@platforms//os:linux",
    ],
)

toolchain(
    name = "toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

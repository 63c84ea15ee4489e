load(":settings.bzl", "SETTINGS")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "tf_header_lib",
    hdrs = [] if SETTINGS["header_digest"] else glob(["include/**"]),
    defines = ["ABICHECK_TF_HEADERS=" + SETTINGS["header_digest"]],
    includes = ["include"],
)

# Linked by name, with no RPATH: at run time it is found because TensorFlow has loaded it.
cc_library(
    name = "libtensorflow_framework",
    linkopts = [
        "'-L{}'".format(SETTINGS["library_directory"]),
        "-l:libtensorflow_framework.so.2",
    ],
)

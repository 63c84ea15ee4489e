"""The macros of TensorFlow and its dependencies that building an extension takes."""

load(":settings.bzl", "SETTINGS")

_TENSORFLOW = Label("//:tensorflow")
_PASSED_ON = ["copts", "data", "defines", "includes", "linkopts", "tags", "testonly", "visibility"]

def _some(options):
    """Leaves out what only the real macro knows."""
    return {key: value for key, value in options.items() if key in _PASSED_ON}

def _no_stand_in_impl(ctx):
    fail(ctx.attr.message)

no_stand_in = rule(implementation = _no_stand_in_impl, attrs = {"message": attr.string()})

# buildifier: disable=unnamed-macro
def absent(macro, repository, args, kwargs):
    """Does the work of a macro that has no stand-in.

    Args:
      macro: its name.
      repository: the one that defines it.
      args: what it was given by position.
      kwargs: what it was given by name.

    Returns:
      What a function that gives flags or dependencies would, where nothing special is so.
    """
    if macro.startswith("if_not_") or macro == "if_oss":
        return args[0] if args else []
    if macro.startswith("if_"):
        return args[1] if len(args) > 1 else kwargs.get("otherwise", kwargs.get("if_false", []))
    if "name" in kwargs:
        no_stand_in(
            name = kwargs["name"],
            message = "{}() of @{} has no stand-in".format(macro, repository),
            tags = kwargs.get("tags", []),
            visibility = ["//visibility:public"],
        )
    return []

# buildifier: disable=unnamed-macro
def protobuf_toolchain():
    """Defines what Bazel 7's protobuf rules need. Bazel 8 has no such rules."""
    if not hasattr(native, "proto_lang_toolchain"):
        return
    protos = native.glob(["protos/google/protobuf/*.proto"], allow_empty = True)
    native.proto_library(name = "well_known", srcs = protos, strip_import_prefix = "protos")
    native.proto_lang_toolchain(
        name = "cc_toolchain",
        blacklisted_protos = [":well_known"],  # TensorFlow has their code already
        command_line = "--cpp_out=$(OUT)",
        runtime = ":tensorflow",
    )

def clean_dep(label):
    return "@org_tensorflow" + label if label.startswith("//") else label

def cc_library(**kwargs):
    native.cc_library(**kwargs)

def cc_binary(**kwargs):
    native.cc_binary(**kwargs)

def proto_library(**kwargs):
    native.proto_library(**kwargs)

def cc_proto_library(name, srcs = [], deps = [], **kwargs):
    """protobuf's older macro of this name takes the .proto files themselves.

    Args:
      name: of the C++ library.
      srcs: .proto files.
      deps: with `srcs`, other such libraries. Without, a proto_library.
      **kwargs: the usual attributes.
    """
    if srcs:
        local = [dep + "_protos" for dep in deps if not dep.startswith("@")]
        protos = local + [Label("//:well_known")]
        native.proto_library(name = name + "_protos", srcs = srcs, deps = protos, **_some(kwargs))
        deps = [name + "_protos"]
    native.cc_proto_library(name = name, deps = deps, **_some(kwargs))

def tf_proto_library(name, srcs = [], protodeps = [], deps = [], **kwargs):
    protos = protodeps + deps + [Label("//:well_known")]
    native.proto_library(name = name, srcs = srcs, deps = protos, **_some(kwargs))
    for suffix in ["_cc", "_cc_impl"]:
        native.cc_proto_library(name = name + suffix, deps = [name], **_some(kwargs))

# buildifier: disable=function-docstring
def flatbuffer_cc_library(name, srcs, includes = [], flatc_args = [], visibility = None, **_kwargs):
    flags = " ".join(flatc_args or ["--no-union-value-namespacing", "--gen-object-api"])
    headers = [src.rpartition(".")[0].rpartition("/")[2] + "_generated.h" for src in srcs]
    inputs = " ".join(["$(location {})".format(src) for src in srcs])
    flatc = Label("//:flatc")
    native.genrule(
        name = name + "_srcs",
        srcs = srcs + includes,
        outs = headers,
        cmd = "$(location {}) --cpp {} -I . -o $(RULEDIR) {}".format(flatc, flags, inputs),
        tools = [flatc],
    )
    deps = [Label("//:flatbuffers")]
    native.cc_library(name = name, hdrs = headers, includes = ["."], visibility = visibility, deps = deps)

def tf_kernel_library(name, prefix = None, srcs = [], hdrs = [], deps = [], **kwargs):
    if prefix:
        srcs = srcs + native.glob([prefix + "*.cc"], exclude = ["*test*", "*.cu.cc"])
        hdrs = hdrs + native.glob([prefix + "*.h"], exclude = ["*test*"])
    native.cc_library(name = name, srcs = srcs, hdrs = hdrs, deps = deps + [_TENSORFLOW], alwayslink = True, **_some(kwargs))

# buildifier: disable=function-docstring
def tf_custom_op_library(name, srcs = [], gpu_srcs = [], deps = [], copts = [], **kwargs):
    if SETTINGS["cuda"] and gpu_srcs:
        srcs = srcs + [src for src in gpu_srcs if src not in srcs]
        copts = copts + ["-DGOOGLE_CUDA=1"]
    deps = deps + [_TENSORFLOW]
    native.cc_binary(name = name, srcs = srcs, copts = copts, deps = deps, linkshared = True, **_some(kwargs))

def pybind_extension(name, srcs = [], hdrs = [], deps = [], copts = [], **kwargs):
    native.cc_binary(
        name = name + ".so",
        srcs = srcs + hdrs,
        copts = copts + ["-fvisibility=hidden"],
        deps = deps + [Label("//:pybind11")],
        linkshared = True,
        **_some(kwargs)
    )
    py_library = getattr(native, "py_library", native.filegroup)
    py_library(name = name, data = [name + ".so"], visibility = kwargs.get("visibility"))

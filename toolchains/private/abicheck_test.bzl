"""A test that fails unless libraries are compatible with the TensorFlow they were built for."""

def _runfile(ctx, file):
    path = file.short_path
    return path[len("../"):] if path.startswith("../") else ctx.workspace_name + "/" + path

def _quote(word):
    return "'" + word.replace("'", "'\\''") + "'"

def _abicheck_test_impl(ctx):
    settings = ctx.file._settings
    libraries = [_runfile(ctx, file) for file in ctx.files.libraries]
    command = ctx.attr._checker[platform_common.TemplateVariableInfo].variables["ABICHECK_PYTHON"]
    words = [command, "-m", "abicheck.cli.bazel_test", _runfile(ctx, settings)] + libraries
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(
        script,
        "#!/bin/sh\nexec {} -- \"$@\"\n".format(" ".join([_quote(word) for word in words])),
        is_executable = True,
    )
    runfiles = ctx.runfiles(ctx.files.libraries + ctx.files.data + [settings])
    return [DefaultInfo(executable = script, runfiles = runfiles)]

abicheck_test = rule(
    implementation = _abicheck_test_impl,
    doc = "Runs `abicheck lib` on the libraries. The usual `args` attribute adds options.",
    attrs = {
        "data": attr.label_list(allow_files = True, doc = "Files that `args` name."),
        "libraries": attr.label_list(
            allow_empty = False,
            allow_files = True,
            doc = "Shared libraries or wheels.",
            mandatory = True,
        ),
        "_checker": attr.label(default = "@abicheck_toolchain//:checker"),
        "_settings": attr.label(
            allow_single_file = True,
            default = "@abicheck_toolchain//:checker.json",
        ),
    },
    test = True,
)

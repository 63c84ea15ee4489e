"""The C++ toolchain. abicheck writes settings.bzl from the chosen TensorFlow's profile."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load(":config_parts.bzl", "feature", "flag_group", "flag_set", "tool_path")
load(":settings.bzl", "SETTINGS")

_CXX = [ACTION_NAMES.cpp_compile, ACTION_NAMES.linkstamp_compile]
_COMPILE = _CXX + [ACTION_NAMES.c_compile, ACTION_NAMES.assemble, ACTION_NAMES.preprocess_assemble]
_LINK_LIBRARY = [ACTION_NAMES.cpp_link_dynamic_library, ACTION_NAMES.cpp_link_nodeps_dynamic_library]
_LINK = _LINK_LIBRARY + [ACTION_NAMES.cpp_link_executable]
_BINUTILS = ["ar", "cpp", "gcov", "ld", "nm", "objcopy", "objdump", "strip"]

_REPRODUCIBLE = [
    "-Wno-builtin-macro-redefined",
    '-D__DATE__="redacted"',
    '-D__TIME__="redacted"',
    '-D__TIMESTAMP__="redacted"',
    "-ffile-prefix-map={}=/toolchain".format(SETTINGS["prefix"]),
]

def _flags(actions, flags):
    return flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])

def _project_flags(actions, variable):
    group = flag_group(flags = ["%{" + variable + "}"], iterate_over = variable, expand_if_available = variable)
    return flag_set(actions = actions, flag_groups = [group])

def _always(name, *flag_sets):
    return feature(name = name, enabled = True, flag_sets = list(flag_sets))

def _features():
    return [
        feature(name = "supports_pic", enabled = True),
        feature(name = "opt", flag_sets = [_flags(_COMPILE, ["-O2"])]),
        feature(name = "dbg", flag_sets = [_flags(_COMPILE, ["-g"])]),
        _always(
            "default_compile_flags",
            _flags(_COMPILE, SETTINGS["compile_flags"] + ["-ffunction-sections", "-fdata-sections"]),
        ),
        # Declared here so that the next feature comes after a target's copts, and beats them.
        _always("user_compile_flags", _project_flags(_COMPILE, "user_compile_flags")),
        _always(
            "unfiltered_compile_flags",
            _flags(_COMPILE, _REPRODUCIBLE + SETTINGS["include_flags"]),
            _flags(_CXX, SETTINGS["tensorflow_flags"]),
        ),
        _always(
            "default_link_flags",
            _flags(_LINK, SETTINGS["link_flags"] + ["-Wl,--gc-sections"]),
            _flags(_LINK_LIBRARY, SETTINGS["library_flags"]),
            # Before TensorFlow, or std:: symbols bind to its accidental exports.
            _flags(_LINK, ["-lstdc++"]),
        ),
        # Left empty to drop Bazel's $ORIGIN/../_solib RPATHs, which are dead in a wheel.
        feature(name = "runtime_library_search_directories"),
        _always(
            "user_link_flags",
            _flags(_LINK, ["-lstdc++"]),
            _project_flags(_LINK, "user_link_flags"),
            _flags(_LINK, SETTINGS["last_libraries"]),
        ),
    ]

def _cc_config_impl(ctx):
    tools = [tool_path(name = name, path = SETTINGS["binutils"] + name) for name in _BINUTILS]
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        abi_libc_version = SETTINGS["config"],
        abi_version = "gcc",
        compiler = SETTINGS["compiler_kind"],
        cxx_builtin_include_directories = SETTINGS["include_directories"],
        features = _features(),
        host_system_name = "local",
        target_cpu = SETTINGS["cpu"],
        target_libc = SETTINGS["config"],
        target_system_name = SETTINGS["machine"] + "-linux-gnu",
        tool_paths = tools + [tool_path(name = "gcc", path = SETTINGS["compiler"])],
        toolchain_identifier = SETTINGS["config"],
    )

cc_config = rule(implementation = _cc_config_impl, provides = [CcToolchainConfigInfo])

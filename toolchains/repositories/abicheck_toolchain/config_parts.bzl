"""The parts of a toolchain's config. Bazel 8 has its own in rules_cc, which may be a stand-in."""

def feature(name, enabled = False, flag_sets = []):
    unused = {key: [] for key in ["env_sets", "implies", "provides", "requires"]}
    return struct(type_name = "feature", name = name, enabled = enabled, flag_sets = flag_sets, **unused)

def flag_group(flags, iterate_over = None, expand_if_available = None):
    unused = {"expand_if_" + key: None for key in ["equal", "false", "not_available", "true"]}
    return struct(
        type_name = "flag_group",
        flags = flags,
        flag_groups = [],
        iterate_over = iterate_over,
        expand_if_available = expand_if_available,
        **unused
    )

def flag_set(actions, flag_groups):
    return struct(type_name = "flag_set", actions = actions, flag_groups = flag_groups, with_features = [])

def tool_path(name, path):
    return struct(type_name = "tool_path", name = name, path = path)

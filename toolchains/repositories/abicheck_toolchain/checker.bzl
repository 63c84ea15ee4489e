"""Tells abicheck_test which Python has abicheck."""

load(":settings.bzl", "SETTINGS")

def _checker_impl(_ctx):
    return [platform_common.TemplateVariableInfo({"ABICHECK_PYTHON": SETTINGS["python"]})]

checker = rule(implementation = _checker_impl)

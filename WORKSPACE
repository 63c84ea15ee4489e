workspace(name = "abicheck")

load("//toolchains:defs.bzl", "abicheck_repositories")

abicheck_repositories(offline = True)

"""Runs a project's own build in a copy, with the toolchain as its compilers."""

"""Provisions a manylinux toolchain, drives Bazel with it, and packages the result."""

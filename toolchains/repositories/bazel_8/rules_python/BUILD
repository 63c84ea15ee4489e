# Bazel 8 has no Python rules built in, so those that a workspace loads build nothing.

"""The flags that projects in the style of tensorflow/addons load."""

load(":settings.bzl", "SETTINGS")

D_GLIBCXX_USE_CXX11_ABI = "-D_GLIBCXX_USE_CXX11_ABI={}".format(SETTINGS["cxx11_abi"])
CPLUSPLUS_VERSION = "-std=c++{}".format(SETTINGS["cxx_standard"])

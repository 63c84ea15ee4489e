"""Stands in for CUDA's configuration, which projects load even for a CPU build."""

def if_cuda(_if_true, if_false = []):
    return if_false

def if_cuda_is_configured(_if_true, no_cuda = []):
    return no_cuda

def cuda_is_configured():
    return False

def cuda_default_copts():
    return []

def cuda_library(**kwargs):
    native.cc_library(**kwargs)

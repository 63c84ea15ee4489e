cc_library(
    name = "cppitertools",
    hdrs = ["imap.hpp"],
    includes = ["."],
    visibility = ["//visibility:public"],
)

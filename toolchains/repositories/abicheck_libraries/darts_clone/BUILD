cc_library(
    name = "darts_clone",
    includes = ["."],
    textual_hdrs = glob(["include/*.h"]),
    visibility = ["//visibility:public"],
)

# SentencePiece's processor, from the sources that abicheck links in, with TensorFlow's protobuf.

proto_library(
    name = "messages",
    srcs = glob(["src/*.proto"]),
    strip_import_prefix = "/com_google_sentencepiece",
)

cc_proto_library(
    name = "cc_messages",
    deps = [":messages"],
)

genrule(
    name = "generated_headers",
    srcs = ["config.h.in"],
    outs = [
        "generated/config.h",
        "generated/sentencepiece.pb.h",
        "generated/sentencepiece_model.pb.h",
    ],
    cmd = """for out in $(OUTS); do echo "#include <src/$${out##*/}>" > $$out; done
cp $< $(location generated/config.h)""",
)

cc_library(
    name = "com_google_sentencepiece",
    srcs = glob(["src/*_model.cc"]) + [
        "src/error.cc",
        "src/filesystem.cc",
        "src/model_factory.cc",
        "src/model_interface.cc",
        "src/normalizer.cc",
        "src/sentencepiece_processor.cc",
        "src/util.cc",
        "third_party/absl/flags/flag.cc",
    ],
    hdrs = [":generated_headers"],
    includes = [
        ".",
        "generated",
    ],
    linkstatic = True,
    local_defines = ["_USE_EXTERNAL_PROTOBUF"],
    textual_hdrs = glob([
        "src/*.h",
        "third_party/**/*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = [":cc_messages"],
)

import re
from collections.abc import Iterator

from abicheck.errors import Unreadable
from abicheck.facts.case import Subject
from abicheck.rules.advice import sample
from abicheck.rules.rule import Fault, Rule

# What tells apart builds of one library, of which a package loads only one
_VARIANT = re.compile(
    r"(?<![a-z])(avx\w*|sse\d*|fma|neon|[cg]pu|cuda\d*|cu\d+|rocm|mkl|debug|tf_?\d+|cpython-\d+\w*"
    r"|v?\d+([._]\d+)+)(?![a-z])|\blib|[\W_]",
    re.IGNORECASE,
)


def without_variant(path: str) -> str:
    return _VARIANT.sub("", path)


def check(subject: Subject) -> Iterator[Fault]:
    path, ops = subject.library.path, subject.registrations.ops
    if built_in := sorted(ops & subject.tf.ops):
        yield Fault(
            f"registers {sample(built_in)}, which TensorFlow already has",
            "rename the op in REGISTER_OP and REGISTER_KERNEL_BUILDER",
            ["The library will load, and TensorFlow's own op then stops working."],
        )
    shared: dict[str, list[str]] = {}
    for op in sorted(ops - subject.tf.ops):
        # Only the later of two libraries reports it, and names the first.
        if (first := subject.case.op_owners[op][0]) != path:
            shared.setdefault(first, []).append(op)
    for other, both in shared.items():
        if without_variant(other) != without_variant(path):
            yield Fault(
                f"registers {sample(both)}, as another library does",
                "keep one of the two libraries, or rename the op",
                [f"the other is {other}", "Both will load, and the op then stops working."],
            )
    if ops and not subject.tf.ops:
        raise Unreadable("this TensorFlow has no list of its ops (tf.raw_ops)")
    if unnamed := subject.registrations.unnamed_ops:
        raise Unreadable(f"the name of {unnamed} of its ops cannot be read")


RULES = [
    Rule(
        "duplicate-op",
        "Registers an op that TensorFlow or another library already has",
        "Op names are global. A second registration can load without complaint, and then the "
        "first op, or TensorFlow's built-in one, stops working. Rename the op, or load only one of "
        "the libraries. Adding a kernel to an existing op is fine, and so are builds of one "
        "library for different processors or releases, such as ops_cpu.so and ops_gpu.so.",
        check,
    )
]

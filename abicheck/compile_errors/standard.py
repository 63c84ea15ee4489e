"""Errors that come from compiling with an older C++ standard than TensorFlow's headers need."""

import re
from collections import defaultdict

from abicheck.compile_errors.model import TENSORFLOWS_FLAGS, CompileError
from abicheck.compile_errors.wordings import line_up_to
from abicheck.db.releases import releases
from abicheck.outcomes import Fix
from abicheck.platforms.target import spans

_LIBRARY = {
    20: r"span|source_location|(?:strong|weak|partial)_ordering|remove_cvref_t|bit_cast|ranges"
    r"|same_as|convertible_to|type_identity(?:_t)?",
    17: r"(?:basic_)?string_view|optional|nullopt(?:_t)?|variant|any|byte|in_place\w*|monostate"
    r"|is_\w+_v|void_t|invoke(?:_result(?:_t)?)?|conjunction|disjunction|negation|launder|clamp"
    r"|bool_constant|apply|as_const",
    14: r"make_unique|(?:enable_if|decay|conditional|remove_(?:cv|const|reference))_t"
    r"|(?:make_)?(?:index|integer)_sequence|exchange",
    11: r"function|unique_ptr|shared_ptr|unordered_(?:map|set)|atomic|move|initializer_list",
}
_SAID = re.compile(
    r"C\+\+ versions less than C\+\+(\d\d)|only available (?:from|with) '?(?:-std=)?[cC]\+\+(\d\d)"
    r"|error.{0,200}is a C\+\+(\d\d) extension|(?:requires|needs) (?:a )?C\+\+ ?(\d\d)"
    r"|support for the ISO [cC]\+\+ 20(\d\d)|(?:at least|available only with) C\+\+(\d\d)"
)
_LACKING = (
    r"'({0})':? (?:is not a member of|in namespace) 'std'",
    r"(?:member|type|template) named '({0})' in namespace 'std'",
    r"namespace 'std' has no member '({0})'",
    r"'std::({0})' has not been declared",
)
_IN_A_LIBRARYS_HEADER = re.compile(r"include/|external/|absl|tensorflow/core|tsl|Eigen|protobuf")


def too_old(log: str, minor: str) -> CompileError | None:
    if not (found := _needed(log)):
        return None
    subject, needed = found
    by_standard: dict[int, list[str]] = defaultdict(list)
    for build in releases().builds:
        by_standard[build.profile.cxx_standard].append(build.minor)
    own = max((each for each, minors in by_standard.items() if minor in minors), default=0)
    # The same standard as TensorFlow's: a newer one changes the symbols that an op imports.
    listed = [f"C++{each} for {spans(minors)}" for each, minors in by_standard.items()]
    facts = [
        f"That takes C++{needed}, and the compiler was given an older standard.",
        f"TensorFlow is built with {', '.join(listed)}, and C++20 from 2.23. Use the same.",
    ]
    flag = Fix(f"change the build's -std= to c++{max(needed, own)}, for nvcc too")
    return CompileError("old-standard", subject, facts, "", [flag, TENSORFLOWS_FLAGS], True)


def _needed(log: str) -> tuple[str, int] | None:
    """Return what was lacking, and the newest standard that anything asked for."""
    found = [(each[0], int(each[each.lastindex or 0])) for each in _SAID.finditer(log)]
    for standard, lacking in _LIBRARY.items():
        for each in re.finditer("|".join(_LACKING).format(lacking), log):
            # In the project's own source, the header may only be missing.
            if standard > 11 or _IN_A_LIBRARYS_HEADER.search(line_up_to(each)):
                found.append((f"std::{each[each.lastindex or 0]}", standard))
    return max(found, key=lambda each: each[1], default=None)

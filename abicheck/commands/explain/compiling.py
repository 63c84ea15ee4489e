"""One answer for the errors in a compiler's log."""

from abicheck import compile_errors
from abicheck.commands.explain.context import ErrorContext
from abicheck.commands.explain.explanation import Details, Explanation, explained
from abicheck.outcomes import Fix
from abicheck.rules.rule import Rule

_MOST_SHOWN = 5
TOPICS = {
    rule.name: rule
    for rule in (
        Rule(
            "old-standard",
            "The C++ standard is too old for these headers",
            "An op is compiled together with TensorFlow's headers, so it needs their standard. "
            "The other errors in the log follow from this one.",
        ),
        Rule(
            "missing-header",
            "The compiler does not find a header",
            "TensorFlow's wheels ship their headers in an include folder, and releases move some.",
        ),
        Rule(
            "changed-api",
            "The sources use a name that these headers do not have",
            "TensorFlow's C++ API changes between minor releases.",
        ),
    )
}


def explain_compiling(context: ErrorContext, minor: str) -> Explanation | None:
    """`minor` is the TensorFlow that the user named, which the message's own word overrides."""
    found = compile_errors.diagnose(context.text, context.tensorflow or minor)[:_MOST_SHOWN]
    if not found:
        return None
    first, *others = found
    details = Details([*first.facts])
    details.evidence += [f"{each.subject}: {each.facts[0]}" for each in others]
    edits = [f"for {x.subject}, {x.edit}" if others else x.edit for x in found if x.edit]
    details.fixes = [*([Fix("; ".join(edits))] if edits else []), *first.fixes]
    if all(each.is_migrated for each in found):
        options = " --migrate" * (first.topic == "changed-api") + " --cuda" * context.says("cuda")
        advice = "let abicheck see to that, in the project's folder"
        details.fixes.append(Fix(advice, f"abicheck rebuild{options}"))
    return explained(first.subject, TOPICS[first.topic], details)

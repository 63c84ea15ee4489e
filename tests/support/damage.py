"""What must hold for a library however it is damaged."""

from abicheck import AbicheckError
from abicheck.commands.inspect import describe_artifact
from abicheck.engine.checker import Checker
from abicheck.engine.config import Config
from abicheck.engine.suppression import Suppressions
from abicheck.errors import Unreadable
from abicheck.inputs.artifact import Artifact
from abicheck.library.info import LibraryInfo


def artifact_of(name, data):
    artifact = Artifact(name)
    artifact.add(name, f"/{name}", data)
    return artifact


def assert_tables_or_clear_error(name, data):
    """Ten times as quick as a check, and reads what a check stops short of."""
    for facts in map(LibraryInfo, artifact_of(name, data).libraries):
        binary = facts.binary
        readers = (
            lambda b=binary: (b.linkage, b.requirements, b.compilers, b.has_resolvers),
            lambda s=binary: (s.symbols.imports, s.symbols.exports, s.symbols.version_needs),
            lambda s=binary: (s.symbols.replaceable(), s.symbols.fixed_thread_locals()),
            lambda f=facts: (f.classes, f.header_lines, f.registrations, f.gpu_code),
        )
        for read in readers if binary.is_readable else ():
            try:
                read()
            except AbicheckError as error:
                assert name in str(error)
            except Unreadable:
                pass


def assert_consistent_result(artifact, tf):
    checker = Checker(artifact, Suppressions(Config()))
    result = checker.judge(checker.context(tf))
    assert all(library.loads for library in result.libraries) or not result.passes()
    assert len(describe_artifact(artifact)["libraries"]) >= len(result.libraries)

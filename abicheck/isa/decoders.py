"""The decoders are imported late, and that for x86-64 is not installed on ARM machines."""

from collections.abc import Iterator
from contextlib import contextmanager

from abicheck.errors import UnreadableForNow


@contextmanager
def decoder_needed() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnreadableForNow(f"decoding its code needs the package {error.name}") from error

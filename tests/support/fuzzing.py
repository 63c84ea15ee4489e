"""Seeded damage to good inputs.

ABICHECK_TEST_FUZZ=N makes every run N times as long, and gives it other inputs.
"""

import os
import random
import re
import signal
from functools import cache
from pathlib import Path

import pytest

TIMES = int(os.environ.get("ABICHECK_TEST_FUZZ") or 1)
_MOST_SECONDS = 10
_EDGES = (b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\x01", b"\x80" * 8)
_ODD = (*"\0\n\r\t \"'\\()[]{}<>,;:=#@!*./-", "..", "\xa0", "\ufeff", "\u0663", "\u00b2", "\udcff",
        "\u2028", "-1", "0", "1e999", "9" * 20, "9" * 5000, "(" * 3000, "[" * 3000, "null")  # fmt: skip
_WORD = re.compile(r"\w+|\W")


def fuzz(check, samples, count, refusal=(), naming=""):
    """Calls `check` on `count` damaged samples, which are all bytes or all text.

    It may raise `refusal`, with `naming` in the message, but never for the first sample undamaged.
    """
    check(samples[0])
    generator = random.Random(TIMES)
    damage = _overwritten if isinstance(samples[0], bytes) else _rewritten
    signal.signal(signal.SIGPROF, lambda number, frame: pytest.fail("it takes too long"))
    for _ in range(count * TIMES):
        data = damage(generator.choice(samples), generator)
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        try:
            check(data)
        except refusal as error:
            assert naming in str(error)
        except BaseException:
            Path("input").write_bytes(data if isinstance(data, bytes) else as_bytes(data))
            print(f"The input is in {os.path.abspath('input')}")
            raise
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"fuzzed: {count * TIMES} inputs")


def as_bytes(text):
    return text.encode(errors="surrogateescape")


def _overwritten(sample, generator):
    """Offsets stay as they were, so that a reader gets past the headers."""
    data = bytearray(sample)
    for _ in range(generator.randint(1, 6)):
        other = generator.choice(_in_use(sample))
        value = generator.choice(
            [
                generator.randbytes(generator.choice([1, 1, 2, 4, 8])),
                generator.choice(_EDGES),
                sample[other : other + generator.choice([4, 8])],
            ]
        )
        position = generator.choice(_in_use(sample)) + generator.randrange(4) * (len(value) == 1)
        data[position : position + len(value)] = value
    return bytes(data[: len(sample)])


@cache
def _in_use(sample):
    """Most of a small library is padding."""
    return [n for n in range(0, len(sample), 4) if any(sample[n : n + 8])]


def _rewritten(sample, generator):
    words = list(_words(sample))
    for _ in range(generator.randint(1, 4)):
        start, other = (generator.randrange(len(words) + 1) for _ in range(2))
        end = start + generator.choice([0, 1, 1, 1, 2, 8])
        old = "".join(words[start:end])
        cut = generator.randint(0, len(old))
        odd, copied = generator.choice(_ODD), "".join(words[other : other + end - start])
        news = ["", odd, copied, copied, old * 30, old[:cut], old[:cut] + odd + old[cut:]]
        words[start:end] = [generator.choice(news)]
    return "".join(words)


@cache
def _words(sample):
    return _WORD.findall(sample)

"""What the cache remembers of libraries, and how it keeps to its size."""

import os
import subprocess
import sys

import pytest

from abicheck import AbicheckError, cache, check_library, check_wheel
from abicheck.cache import eviction
from abicheck.cache.entry import CacheEntry
from abicheck.errors import Unreadable
from abicheck.library import info
from tests.support.build import MiniTensorFlow, make_wheel
from tests.support.rebuilding import snapshot, tree
from tests.support.running import abicheck, rules
from tests.support.snippets import KERNEL, registers

LARGE = "extern const char padding[1 << 16] = {1};"  # a small library is not worth remembering


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ABICHECK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "used", set())
    yield tmp_path / "cache"
    cache.let_go()


def test_a_library_that_was_seen_is_not_read_again(mini, tmp_path, monkeypatch):
    changed = MiniTensorFlow(tmp_path / "changed", "-DINSERTED")
    path = mini.extension(tmp_path / "a.so", KERNEL + LARGE + registers("Unique"))
    first = check_wheel(make_wheel(tmp_path, {"a.so": path}), changed.wheel)
    assert rules(first) >= {"vtable-layout", "duplicate-op"}
    for reader in ("read_classes", "read_registrations", "Features"):
        monkeypatch.setattr(info, reader, None)
    rebuilt = make_wheel(tmp_path, {"other.py": "", "a.so": path})
    assert check_wheel(rebuilt, changed.wheel) == first


@pytest.mark.parametrize("is_packed", [True, False])
def test_a_changed_library_is_read_again(mini, tmp_path, is_packed):
    def check():
        if is_packed:
            return check_wheel(make_wheel(tmp_path, {"a.so": path}), mini.wheel)
        return check_library(path, mini.wheel)

    path = mini.extension(tmp_path / "a.so", LARGE + registers("Uniqux"))
    before = path.stat()
    assert not rules(check())
    path.write_bytes(path.read_bytes().replace(b"Uniqux", b"Unique"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rules(check()) == {"duplicate-op"}


def test_what_could_not_be_read_is_never_remembered_as_empty():
    def fail():
        raise Unreadable("too much")

    for read in (fail, list):
        with pytest.raises(Unreadable, match="too much"):
            CacheEntry("libraries", "library", "a").get_or_compute("fact", read)


def test_a_damaged_or_misplaced_fact_is_read_again(folder):
    CacheEntry("libraries", "library", "a").get_or_compute("one", lambda: 1)
    CacheEntry("libraries", "library", "a").get_or_compute("two", lambda: 2)
    one, two = sorted(folder.glob("libraries/*/*"))
    for content in (two.read_bytes(), b"", one.read_bytes()[:-1] + b"?"):
        one.write_bytes(content)
        assert CacheEntry("libraries", "library", "a").get_or_compute("one", lambda: 3) == 3


def fill(part, age, size=1000):
    kind = {"profiles": "host", "libraries": "library"}.get(part, "python")
    (entry := cache.keyed(part, kind, age)).mkdir(parents=True)
    cache.let_go()
    (entry / "content").write_bytes(bytes(size))
    os.utime(entry, (1e9 - age, 1e9 - age))
    return entry


def trim_to(size):
    assert abicheck("cache", env={eviction.VARIABLE: size}).returncode == 0


def test_what_was_used_least_recently_goes_first(folder):
    entries = [fill(part, age) for age, part in enumerate(cache.PARTS)]
    trim_to("4kB")
    assert all(entry.exists() for entry in entries)
    oldest = fill("profiles", 9)
    cache.keyed("profiles", "host", 9)
    trim_to("3kB")
    assert [entry.exists() for entry in (oldest, *entries)] == [True, True, True, False, False]


def test_a_check_keeps_to_the_size_and_to_its_result(folder, mini, broken):
    expected = abicheck("lib", broken, "--tf", mini.wheel).stdout
    assert cache.size_of(folder / "profiles")
    assert (
        abicheck("lib", broken, "--tf", mini.wheel, env={eviction.VARIABLE: 0}).stdout == expected
    )
    assert not cache.size_of(folder / "profiles")


def test_a_program_lets_go_of_a_toolchain_when_its_call_ends(folder, mini, good, monkeypatch):
    monkeypatch.setenv(eviction.VARIABLE, "0")
    toolchain = fill("toolchains", 2)
    cache.keyed("toolchains", "python", 2)
    check_library(good, mini.prefix)
    assert toolchain.exists()
    check_library(good, mini.prefix)
    assert not toolchain.exists()


def test_a_toolchain_that_another_process_is_using_stays(folder):
    toolchain, profile = fill("toolchains", 2), fill("profiles", 1)
    code = "from abicheck import cache; cache.keyed('toolchains', 'python', 2); input('.')"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert user.stdout.read(1) == b"."
        trim_to("0")
        assert (toolchain.exists(), profile.exists()) == (True, False)
        user.communicate(b"\n")
    trim_to("0")
    assert not toolchain.exists()


@pytest.mark.parametrize("arguments", [[], ["--clear"], ["--clear=builds"]])
def test_the_users_own_files_stay(folder, tmp_path, arguments):
    names = "builds/notes.txt libraries/op.cc builds/downloads/a toolchains/downloads/a .sizes.json"
    names += " builds/release-202401011200/a builds/0123456789abcdef profiles/host-1"
    tree(folder, dict.fromkeys(names.split(), "mine"))
    (folder / "builds/own-0123456789ab").symlink_to(outside := tree(tmp_path / "x", {"a": "mine"}))
    before, entry = snapshot(folder), fill("builds", 1)
    size = {} if arguments else {eviction.VARIABLE: 0}
    assert abicheck("cache", *arguments, env=size).returncode == 0
    assert not entry.exists()
    assert snapshot(folder).items() >= before.items()
    assert (outside / "a").exists()


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5e8), ("1.5 g", 1.5e9), ("2KiB", 2048), ("77", 77), ("", 2e10)]
)
def test_a_size(monkeypatch, text, size):
    monkeypatch.setenv(eviction.VARIABLE, text)
    assert eviction.limit() == size


def test_a_bad_size_is_refused_before_any_work(folder, mini, good, monkeypatch):
    monkeypatch.setenv(eviction.VARIABLE, "lots")
    done = abicheck("lib", good, "--tf", mini.wheel)
    assert (done.returncode, done.stdout) == (2, "")
    assert "such as 500MB" in done.stderr
    with pytest.raises(AbicheckError, match="such as 500MB"):
        check_library(good, mini.wheel)
    assert not folder.exists()

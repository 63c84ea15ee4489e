"""The user's cache folder. Everything in it can be rebuilt."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    chosen = os.environ.get("ABICHECK_CACHE_DIR")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("abicheck")


def store(path: Path, content: bytes) -> None:
    """Write a cache file whole or not at all. A read-only or full cache only costs time."""
    partial = path.with_name(f"{path.name}.{os.urandom(6).hex()}.partial")
    try:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()

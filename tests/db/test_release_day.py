"""The newest release is hidden from the tables, checked without them, and then added back."""

import json
import shutil

import pytest

from abicheck import check_wheel
from abicheck.advice import choice
from abicheck.db import catalogue, frameworks, headers, precomputed, releases
from abicheck.layout import model
from abicheck.platforms import platform_for
from abicheck.util.table_file import TableFile, pack
from scripts import add_release
from scripts.tables.releases import ReleaseData
from tests.support import downloads

pytestmark = pytest.mark.slow
READERS = (
    releases.releases,
    model.known_layouts,
    precomputed.table,
    catalogue.read,
    headers.known_headers,
    frameworks.table,
)
LINUX = platform_for("x86_64")


@pytest.fixture
def data(tmp_path, monkeypatch):
    folder = shutil.copytree(releases.TABLE.parent, tmp_path / "data")
    for module in (releases, precomputed, headers, frameworks):
        monkeypatch.setattr(module, "TABLE", folder / module.TABLE.name)
    monkeypatch.setattr(model, "_DATA", folder)
    monkeypatch.setattr(catalogue, "FOLDER", folder / "catalogue")
    yield folder
    forget()


def forget():
    for reader in READERS:
        reader.cache_clear()


def hide(minor):
    table = ReleaseData()
    table.keep([n for n, build in enumerate(releases.releases().builds) if build.minor != minor])
    table.save()
    file = TableFile(model.table_path(LINUX).read_bytes())
    newest = file.facts["minors"].pop(minor)
    file.facts["digests"] = {k: n for k, n in file.facts["digests"].items() if n != newest}
    rows = {n: [(k.encode(), v) for k, v in t.starting_with("")] for n, t in file.tables.items()}
    model.table_path(LINUX).write_bytes(pack(file.facts, rows))
    known = {name: row for name, row in frameworks.table().items() if name != minor}
    frameworks.TABLE.write_text(json.dumps(known))
    precomputed.TABLE.write_bytes(pack({"ops": []}, {"rows": []}))
    for path in catalogue.FOLDER.glob("tensorflow-cpu.json"):
        lines = [
            x for x in path.read_text().split("\n") if not x.startswith(f'{{"version": "{minor}.')
        ]
        path.write_text("\n".join(lines).replace(",\n]}", "\n]}"))
    forget()


@pytest.mark.weekly
def test_an_unknown_release_gets_the_same_verdicts_and_one_command_adds_it(data):
    builds = releases.releases().builds
    build = [each for each in builds if each.distribution == "tensorflow-cpu"][-1]
    tensorflow = downloads.wheel(f"{build.distribution}=={build.version}")
    texts = choice.pairs(
        catalogue.package("tensorflow-text"), catalogue.TargetPython(machine="x86_64")
    )
    wheels = [
        downloads.wheel(next(iter(texts.values())).pin),
        downloads.wheel("tensorflow-text==2.18.1"),
    ]

    def outcomes():
        results = [check_wheel(wheel, tensorflow) for wheel in wheels]
        assert not [library.skipped for r in results for library in r.libraries if library.skipped]
        return [
            (r.verdict, {(p, f.rule, f.severity) for p, f in r.all_findings()}) for r in results
        ]

    known, shipped = outcomes(), ReleaseData()
    layouts = {minor: model.known_layouts(LINUX).of_minor(minor) for minor in ("2.15", build.minor)}
    hide(build.minor)
    assert not releases.releases().of_minor(build.minor)
    assert outcomes() == known

    add_release.add(tensorflow)
    shipped.keep([n for n, x in enumerate(builds) if x.minor != build.minor or x == build])
    added = ReleaseData()
    assert [x["version"] for x in added.builds] == [x["version"] for x in shipped.builds]
    assert (added.vtables, added.sets["lines"]) == (shipped.vtables, shipped.sets["lines"])
    newest = 1 << len(added.builds) - 1
    for name, (anywhere, _) in added.sets["symbols"].items():
        assert anywhere & newest == shipped.sets["symbols"][name][0] & newest, name
    for minor, before in layouts.items():
        for name in ("tensorflow::OpKernelContext::Params", "tensorflow::ResourceMgr"):
            after = model.known_layouts(LINUX).of_minor(minor)
            assert after.of_class(name).encode() == before.of_class(name).encode()
    assert build.minor in frameworks.table()
    assert catalogue.package(build.distribution).release(build.version)
    assert build.minor in headers.known_headers().ending_with("op.h").popitem()[1]
    assert len(precomputed.precomputed_entries()) == 1
    assert outcomes() == known

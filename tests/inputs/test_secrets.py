"""No password or signature is printed, stored, or sent to a server that it is not for."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abicheck import AbicheckError, check_wheel
from abicheck.compilers.conda import Conda
from abicheck.inputs.listing import listing
from abicheck.report import FORMATS
from abicheck.urls import Url, hide_secrets
from tests.support import downloads
from tests.support.build import make_wheel
from tests.support.private_servers import LOGIN, SECRET, Git, certificate, serving
from tests.support.rebuilding import tree
from tests.support.running import abicheck

WHEEL = "demo-1.0-py3-none-linux_x86_64.whl"


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("ABICHECK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


@pytest.fixture
def www(broken, tmp_path):
    """An index whose one wheel is broken, and requires a package from a private repository."""
    requires = [f"tool @ git+https://{LOGIN}@forge.invalid/tool.git@v1"]
    make_wheel(tmp_path / "www/demo", {"demo/a.so": broken}, requires=requires)
    page = f'<a href="/signed/demo/{WHEEL}?signature={SECRET}">{WHEEL}</a>'
    return tree(tmp_path / "www", {"signing/demo/index.html": page})


def stored_text(folder):
    """All that is in a folder's files, with the cache's compressed blocks inflated."""
    for path in folder.rglob("*"):
        yield os.fsencode(path.relative_to(folder))
        if path.is_file():
            yield (content := path.read_bytes())
            rest = content.split(b"\n", 2)[-1]
            with suppress(zlib.error):
                while rest:
                    yield (inflater := zlib.decompressobj()).decompress(rest)
                    rest = inflater.unused_data


def assert_no_secret(done, *folders):
    assert SECRET not in done.stdout + done.stderr
    for folder in folders:
        assert not any(SECRET.encode() in text for text in stored_text(folder))


UV_LOCK = """version = 1
[[package]]
name = "app"
source = { virtual = "." }
dependencies = [{ name = "demo" }]
[[package]]
name = "demo"
version = "1.0"
source = { registry = "PRIVATE" }
wheels = [{ url = "SIGNED" }]"""
POETRY_LOCK = """[metadata]
[[package]]
name = "demo"
version = "1.0"
source = { type = "%s", url = "%s" }"""
PYLOCK = 'lock-version = "1.0"\n[[packages]]\nname = "demo"\nwheels = [{ url = "SIGNED" }]'
REQUIRED = "env requirements.txt"


@pytest.mark.parametrize(
    ("arguments", "where", "text", "status"),
    [
        (REQUIRED, "requirements.txt", "git+PRIVATE/tool.git@v1\ndemo @ SIGNED", 1),
        (REQUIRED, "requirements.txt", "-e git+PRIVATE/tool.git\ndemo @ SIGNED", 1),
        (REQUIRED, "requirements.txt", "demo @ PRIVATE/demo/" + WHEEL, 1),
        (REQUIRED, "requirements.txt", "demo @ PRIVATE/absent/" + WHEEL, 2),
        (REQUIRED, "requirements.txt", "--no-such-option PRIVATE", 2),
        (REQUIRED, "requirements.txt", "-r PRIVATE/more.txt", 2),
        (REQUIRED, "requirements.txt", "--index-url PRIVATE\ndemo==1.0", 1),
        (REQUIRED, "requirements.txt", "--index-url SERVER/signing\ndemo==1.0", 1),
        (REQUIRED, "requirements.txt", "--index-url SERVER/t/${TOKEN}\ndemo==1.0", 1),
        (REQUIRED, "requirements.txt", "--index-url SERVER/signed/${TOKEN}\ndemo==1.0", 2),
        (REQUIRED, "requirements.txt", "--no-index\n--find-links SIGNED\ndemo==1.0", 1),
        ("env uv.lock", "uv.lock", UV_LOCK, 1),
        ("env pylock.toml", "pylock.toml", PYLOCK, 1),
        ("env poetry.lock", "poetry.lock", POETRY_LOCK % ("legacy", "PRIVATE"), 1),
        ("env poetry.lock", "poetry.lock", POETRY_LOCK % ("url", "SIGNED"), 1),
        ("wheel demo==1.0", "PIP_INDEX_URL", "PRIVATE", 1),
        ("wheel demo==1.0", "PIP_INDEX_URL", f"SERVER/signed/?key={SECRET}", 2),
        ("wheel demo==1.0", "PIP_INDEX_URL", "REFUSED", 2),
        ("wheel demo==1.0", "UV_INDEX", "mine=PRIVATE", 1),
        ("wheel demo==1.0", "uv.toml", "index-url = 'REFUSED'", 2),
        ("wheel demo==1.0", "pip.conf", "[install]\nindex-url = PRIVATE", 1),
        ("wheel demo==1.0", "pip.conf", "index-url = PRIVATE", 2),
        ("wheel demo==1.0", "pip.conf", "[global]\nindex-url = REFUSED\nproxy = REFUSED", 2),
        ("wheel PRIVATE/a.whl", "", "", 2),
        ("lib SIGNED", "", "", 2),
        ("env PRIVATE/requirements.txt", "", "", 2),
        ("model PRIVATE", "", "", 2),
        ("lib www --tf SIGNED", "", "", 2),
        ("rebuild demo==1.0 --repository REFUSED", "PIP_INDEX_URL", "SERVER/signing", 2),
    ],
)
def test_no_input_gets_its_secret_into_a_report_or_the_cache(
    mini, www, tmp_path, arguments, where, text, status
):
    with serving(www) as server:

        def filled(text):
            text = text.replace("PRIVATE", f"http://{LOGIN}@{server.address}/private")
            text = text.replace("REFUSED", f"http://other:{SECRET}@{server.address}/private")
            text = text.replace("SIGNED", f"SERVER/signed/demo/{WHEEL}?signature={SECRET}")
            return text.replace("SERVER", server.url)

        variables = {"TOKEN": SECRET, "PIP_CONFIG_FILE": "pip.conf", "XDG_CONFIG_DIRS": "none"}
        if "." in where:
            tree(tmp_path, {where: filled(text)})
        elif where:
            variables[where] = filled(text)
        variables |= {} if where in ("pip.conf", "uv.toml") else {"PIP_CONFIG_FILE": os.devnull}
        reports = [f"--report={name}=reports/{name}" for name in FORMATS]
        words = [*filled(arguments).split(), "--tf", mini.prefix, "-v", *reports]
        words += ["--offline"] if words[0] == "env" else []
        for _ in ("cold", "warm"):
            done = abicheck(*words, env=variables)
            assert done.returncode == status, done.stderr
            assert_no_secret(done, tmp_path / "reports", tmp_path / "cache")


def test_the_commands_without_a_report_show_no_secret(www):
    url = f"https://{LOGIN}@forge.invalid/a.whl?signature={SECRET}"
    log = f"{url}: cannot open shared object file"
    for words in (("inspect", www / "demo" / WHEEL), ("explain", log), ("match", f"a @ {url}")):
        done = abicheck(*words, "--format=json")
        assert done.stdout or done.stderr
        assert_no_secret(done)


def test_a_repositorys_login_is_used_and_is_not_kept(mini, www, tmp_path):
    clone = tree(tmp_path / "repositories/demo", {"a.cc": "", "Makefile": ""})
    who = "-c user.name=a -c user.email=a@example.org"
    script = f"git init -q; git add .; git {who} commit -qm a; git tag v1.0"
    subprocess.run(script, shell=True, cwd=clone, check=True)
    tree(tmp_path, {"home/git/config": f"[credential]\nhelper = store --file {tmp_path}/home/kept"})
    with serving(clone.parent, Git) as server:
        url = f"http://{LOGIN}@{server.address}/demo"
        done = abicheck("rebuild", www / "demo" / WHEEL, "--repository", url, "--tf", mini.prefix)
    assert "tag v1.0" in done.stderr
    assert list(tmp_path.glob("cache/builds/git-tag-*/sources/a.cc"))
    assert_no_secret(done, tmp_path / "cache", tmp_path / "home")


@pytest.mark.parametrize("channel", [f"{LOGIN}@SERVER/private/own", f"SERVER/t/{SECRET}/own"])
def test_a_channels_secret_is_used_and_is_not_kept(tmp_path, channel):
    record = {"name": "a", "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64"}
    paths = {"paths": [{"_path": "file", "path_type": "hardlink"}], "paths_version": 1}
    members = {"info/index.json": record, "info/paths.json": paths, "file": ""}
    repodata = json.dumps({"packages": {"a-1-0.tar.bz2": record}})
    www = tree(tmp_path / "www/own", {"linux-64/repodata.json": repodata})
    tree(www, {"noarch/repodata.json": "{}"})
    with tarfile.open(www / "linux-64/a-1-0.tar.bz2", "w:bz2") as archive:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(json.dumps(content))
            archive.addfile(member, io.BytesIO(json.dumps(content).encode()))
    with serving(www.parent) as server:
        conda = Conda(Url(f"http://{channel.replace('SERVER', server.address)}"))
        assert (conda.provide("a") / "file").exists()
        with pytest.raises(AbicheckError) as failure:
            Conda(Url(conda.channel.reveal() + "-absent")).provide("b")
    assert SECRET not in str(failure.value)
    assert not any(SECRET.encode() in text for text in stored_text(tmp_path / "cache"))


@pytest.mark.slow
def test_a_builds_log_has_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("ABICHECK_CACHE_DIR", str(downloads.KEPT / "abicheck"))
    project = tree(tmp_path / "project", {"README": ""})
    command = f"echo https://{LOGIN}@forge.invalid/a?signature={SECRET}; false"
    words = "rebuild", "--tf", downloads.tensorflow_2_19(), "--workspace", project, "--command"
    assert_no_secret(abicheck(*words, command, "--dry-run"))
    done = abicheck(*words, command)
    assert "https://forge.invalid/a" in done.stderr
    with open(done.stderr.split()[-1]) as log:
        assert SECRET not in done.stderr + log.read()


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126, exclude_characters="/@")))
def test_any_password_is_hidden(password):
    url = Url(f"https://ci:{password}{SECRET}@example.org:8080/a@v1")
    assert str(url) == f"{url}" == "https://example.org:8080/a@v1"
    assert SECRET not in repr([url]) + json.dumps(url, default=str)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("https://ci:a/b+c@example.org/a", "https://example.org/a"),
        ("https://ci:p@ss@example.org", "https://example.org"),
        ("see 'https://example.org/a?b=c&d=e', then", "see 'https://example.org/a', then"),
        ('["http://a/b?c","http://d:e@f"]', '["http://a/b","http://f"]'),
        ("http://example.org:80/a@b is it? Yes: /usr/a@b", None),
    ],
)
def test_secrets_in_text(text, hidden):
    assert hide_secrets(text) == (hidden or text)


def test_a_redirect_from_a_trusted_host_is_not_trusted(www, tmp_path, monkeypatch):
    tls = certificate(tmp_path)
    with serving(www, tls=tls) as trusted, serving(www, tls=tls) as other:
        monkeypatch.setenv("PIP_TRUSTED_HOST", trusted.address)
        monkeypatch.setenv("PIP_INDEX_URL", f"{trusted.url}/go/{other.url}")
        with pytest.raises(AbicheckError, match="certificate that is not trusted"):
            listing("demo")
        assert (len(trusted.seen), other.seen) == (1, [])
        monkeypatch.setenv("PIP_CERT", str(tls))
        assert listing("demo").links


@pytest.mark.parametrize("way", ["link", "redirect"])
@pytest.mark.parametrize("login", ["", f"{LOGIN}@"], ids=["netrc", "in the URL"])
def test_the_login_of_an_https_index_is_never_sent_over_http(
    mini, www, tmp_path, monkeypatch, way, login
):
    tree(tmp_path, {"netrc": f"machine 127.0.0.1 login ci password {SECRET}"})
    tls = certificate(tmp_path)
    with serving(www, tls=tls) as index, serving(www) as plain:
        link = f"{plain.url}/demo/{WHEEL}"
        link = link if way == "link" else f"{index.url}/go/{link}"
        tree(www, {"own/demo/index.html": f'<a href="{link}">{WHEEL}</a>'})
        monkeypatch.setenv("PIP_CERT", str(tls))
        monkeypatch.setenv("PIP_INDEX_URL", f"https://{login}{index.address}/private/own")
        assert check_wheel("demo==1.0", mini.prefix).verdict == "incompatible"
    assert {sent for _, sent in plain.seen} == {""}


def test_netrc_serves_a_plain_index_that_the_user_has_named(www, tmp_path, monkeypatch):
    tree(tmp_path, {"netrc": f"machine 127.0.0.1 login ci password {SECRET}"})
    with serving(www) as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/private")
        assert listing("demo").links


@pytest.mark.parametrize(
    ("arguments", "how"),
    [
        ("env requirements.txt --offline --tf TF", "active"),
        ("env requirements.txt --offline --tf TF", "beside the file"),
        ("env requirements.txt --offline --tf TF", "install section"),
        ("match demo --tf .venv", "named"),
        ("rebuild demo==1.0 --tf .venv", "named"),
    ],
)
def test_a_private_name_goes_only_to_the_index_that_pip_would_ask(
    mini, www, tmp_path, monkeypatch, arguments, how
):
    environment = shutil.copytree(mini.prefix, tmp_path / ("env" if how == "active" else ".venv"))
    tree(environment, {"bin/python3": ""})
    monkeypatch.setenv("PIP_CONFIG_FILE", "")
    with serving(www) as private, serving(www) as public:
        own = f"[install]\nindex-url = {private.url}\n"
        usual = f"[global]\nindex-url = {public.url}\nextra-index-url =\nfind-links =\n"
        files = {"home/pip/pip.conf": usual, "requirements.txt": "demo==1.0"}
        if how == "install section":
            files["home/pip/pip.conf"] += own
        else:
            tree(environment, {"pip.conf": own.replace("install", "global")})
        tree(tmp_path, files)
        active = {"VIRTUAL_ENV": environment} if how == "active" else {}
        abicheck(*arguments.replace("TF", str(mini.prefix)).split(), env=active)
    assert ("/demo/", "") in private.seen
    assert not any("demo" in path for path, _ in public.seen)

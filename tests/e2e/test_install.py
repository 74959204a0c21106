"""What `cmake --install` puts in place."""

import subprocess

import pytest
from harness import BINARY


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (BINARY.parent / "cmake_install.cmake").exists():
        pytest.skip("needs the binary's build folder")
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BINARY.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_installed_program_finds_its_own_traces_from_any_folder(prefix, tmp_path):
    (tmp_path / "replay").symlink_to(prefix / "bin/replay")
    text = output_of(tmp_path / "replay", "validate", "synthetic-enterprise-1h", cwd=tmp_path)
    assert f"{prefix}/share/replay/traces/" in text and "(verified)" in text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("replay sw", "sweep"), ("replay sweep --find", "--find-max"), ("replay pin --find", "")],
)
def test_bash_completes_commands_and_their_own_flags(prefix, typed, offered):
    script = f"""source {prefix}/share/bash-completion/completions/replay
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}; _replay; echo "${{COMPREPLY[*]}}" """
    assert output_of("bash", "-c", script).strip() == offered


def test_the_man_page_has_every_command(prefix):
    page = (prefix / "share/man/man1/replay.1").read_text()
    listing = output_of(BINARY, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert len(names) > 10 and all(f".SS replay {name}\n" in page for name in names)

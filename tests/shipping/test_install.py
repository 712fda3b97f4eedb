"""Builds Forebay, installs it in a clean environment, and runs it outside the repository."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PACKAGES = ("forebay", "models", "replay", "streams")

# These tests use the package index, and the demo recompiles every kernel.
pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def run_command(*command, cwd=None):
    excluded_prefixes = ("PYTHONPATH", "VIRTUAL_ENV", "NUMBA_CACHE_DIR", "FOREBAY_")
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(excluded_prefixes)
    }
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_package(requirement, environment):
    uv = find_uv_bin()
    run_command(uv, "venv", "--python", sys.executable, environment)
    run_command(
        uv, "pip", "install", "--python", environment, "-c", ROOT / "constraints.txt", requirement
    )
    return environment


def read_package_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for package in PACKAGES
        for path in (directory / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree, committed to a temporary repository."""
    directory = tmp_path_factory.mktemp("repository")
    file_names = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    )
    for name in file_names.split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    run_command("git", "init", cwd=directory)
    run_command("git", "add", ".", cwd=directory)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run_command("git", *author, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def installs(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("installs")
    run_command(
        find_uv_bin(), "build", "--python", sys.executable, "--out-dir", directory, repository
    )
    (wheel,) = directory.glob("*.whl")
    return {
        "wheel": install_package(wheel, directory / "wheel"),
        "git": install_package(f"git+{repository.as_uri()}", directory / "git"),
    }


@pytest.fixture
def user_directory(tmp_path):
    """A directory with modules that have the same names as Forebay's packages."""
    for package in PACKAGES:
        (tmp_path / f"{package}.py").write_text("raise SystemExit('the wrong module was loaded')")
    return tmp_path


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_every_file_is_installed(source, installs, repository, user_directory):
    (site,) = installs[source].glob("lib/python*/site-packages")
    assert read_package_files(site) == read_package_files(repository)
    assert "--broker" in run_command(
        installs[source] / "bin/forebay", "worker", "--help", cwd=user_directory
    )


def test_the_demo_is_not_shadowed_by_modules_in_the_working_directory(installs, user_directory):
    # One install suffices: `test_every_file_is_installed` shows that both have the same files.
    before = set(user_directory.iterdir())
    output = run_command(installs["wheel"] / "bin/forebay", "demo", "--exit", cwd=user_directory)
    assert "because" in output.lower()
    assert set(user_directory.iterdir()) == before

"""What a newcomer meets first."""

import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from segtrust import InputError
from segtrust._runtime.errors import import_extra
from segtrust.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, terminal_width=78).stdout


def test_help_cuts_no_command_short():
    commands = run("--help").partition("Commands:")[2]
    assert len(commands.strip().splitlines()) == len(app.registered_commands) and "..." not in commands


def test_the_version_is_the_installed_one():
    assert run("--version") == f"segtrust {version('segtrust')}\n"


def test_a_missing_extra_comes_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio.features", None)
    with pytest.raises(InputError, match=r"\[geo\] extra.*pip install pyogrio rasterio shapely$"):
        import_extra("rasterio.features", "geo")

"""The command line's help, version and error handling, and the examples in docstrings."""

import doctest
import os
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import pytest
import typer

import corater
import corater_services
from corater_services.cli.main import COMMAND_SUMMARIES
from tests.support.servers import wait_until


@pytest.mark.parametrize("command_name", COMMAND_SUMMARIES)
def test_the_help_of_every_command_has_an_example(cli, command_name):
    app = import_module(f"corater_services.cli.{command_name}").app
    subcommands = typer.main.get_group(app).commands if app.info.name == command_name else ()
    for arguments in ([command_name], *([command_name, name] for name in subcommands)):
        result = cli(*arguments, "--help")
        assert result.exit_code == 0
        assert f"corater {' '.join(arguments)}" in result.stdout.partition("Example")[2]


def test_help_lists_the_commands_without_importing_their_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "corater_services", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert all(command_name in result.stdout for command_name in COMMAND_SUMMARIES)
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "pydantic", "rich", "spacy", "httpx"}


def test_the_version_option_prints_the_installed_version(cli):
    assert cli("--version").stdout == f"corater {metadata.version('corater')}\n"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["submit", "absent.csv", "--key", "k"], "Error: absent.csv does not exist."),
        (["models", "upload", "absent", "--key", "k"], "Error: absent: No such file"),
        (["keys", "list"], "Error: No key is given."),
        (["up", "--audit-rate", "2"], "Error: A setting is wrong: audit_rate"),
    ],
)
def test_a_user_error_prints_one_line_and_exits_with_code_2(
    cli, tmp_path, monkeypatch, arguments, expected_message
):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith(expected_message)


def test_a_terminated_command_leaves_no_temporary_copy_of_its_input(tmp_path):
    command = [sys.executable, "-m", "corater_services", "submit", "-", "--key", "k"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        wait_until(lambda: list(tmp_path.glob("*/input")))
        process.terminate()
        process.wait()
    assert list(tmp_path.iterdir()) == []


def iter_modules_with_doctests():
    for package in (corater, corater_services):
        package_directory = Path(package.__file__).parent
        for path in sorted(package_directory.rglob("*.py")):
            if ">>> " in path.read_text():
                name_parts = path.relative_to(package_directory.parent).with_suffix("").parts
                yield ".".join(name_parts).removesuffix(".__init__")


@pytest.mark.parametrize("module_name", list(iter_modules_with_doctests()))
def test_the_doctests_pass(module_name):
    assert doctest.testmod(import_module(module_name)).failed == 0

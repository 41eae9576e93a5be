"""The entry point: the list of commands, and the conversion of errors into one-line messages."""

import io
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from corater.errors import CoraterError
from corater.release import RELEASE
from corater_services import runtime_settings

# The command NAME is defined by the Typer `app` in the module cli/NAME.py. That module is imported
# only when the command runs, so that a command does not import other commands' dependencies.
COMMAND_SUMMARIES = frozendict(
    demo="Score the bundled sample, before and after training on it.",
    select="Choose which essays to have marked.",
    train="Learn a model for each prompt from human-scored essays.",
    score="Score a file of essays.",
    similar="Find essays that share much of their text.",
    explain="Show why an essay got its score.",
    feedback="Write a page of feedback for each student, and a class report.",
    evaluate="Measure agreement with human readers, and fairness.",
    inspect="Show what a model learned, and how well.",
    up="Run the coordinator and five workers on this machine.",
    serve="Run the coordinator: API, ledger, metrics and pages.",
    worker="Run a worker for one stage, or for all five.",
    submit="Score a file of essays through a running service.",
    raters="Watch readers, invalidate their work, and add validity essays.",
    reads="Send human reads to the service, or export them.",
    sittings="Follow and close a sitting, and get its results, totals and report.",
    referrals="List and resolve referrals for shared text.",
    essays="Appeal or override one essay's result.",
    models="Upload, shadow, activate and roll back models.",
    prompts="Open and watch prompts, set policies and acknowledge alarms.",
    webhooks="Send outcomes, alarms and other events to other systems.",
    connect="Grade essays for Open edX.",
    keys="Create, list and revoke API keys.",
)

_TYPER_OPTIONS: frozendict[str, Any] = frozendict(
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes
    pretty_exceptions_enable=False,  # they can print local variables that hold essay text
)
_ERROR_EXIT_CODE = 2
_SIGNAL_EXIT_CODE_BASE = 128


class _LazyCommandGroup(TyperGroup):
    """Lists every command from its summary, and imports only the one that is run."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Add a placeholder for each command, and then parse `args` in `ctx`."""
        for name, summary in COMMAND_SUMMARIES.items():
            self.add_command(TyperCommand(name, short_help=summary))
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: Any) -> list[str]:
        """Return the command names in the order of `COMMAND_SUMMARIES`. `ctx` is unused."""
        return list(COMMAND_SUMMARIES)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Import the command `args[0]`, replace its placeholder, and resolve it in `ctx`."""
        name = args[0]
        if name in COMMAND_SUMMARIES:
            # An unnamed app adds its one command to the parent, and a named app adds a group.
            parent = typer.Typer(**_TYPER_OPTIONS)
            parent.add_typer(import_module(f"{__package__}.{name}").app)
            self.commands.update(typer.main.get_group(parent).commands)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Run the command in `ctx`, and print an error that the user can correct as one line."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as in `corater ... | head`; Typer exits silently
        except (CoraterError, OSError, MemoryError, ImportError) as error:
            typer.echo(f"Error: {_format_error(error)}", err=True)
            raise typer.Exit(_ERROR_EXIT_CODE) from None


def _format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Free some, raise this process's limit, or run fewer jobs at once."
    if isinstance(error, ImportError):  # a shared library that does not fit in memory raises this
        return f"A library did not load ({error}). Check the memory, or install corater again."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"corater {RELEASE}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyCommandGroup,
    no_args_is_help=True,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    **_TYPER_OPTIONS,
)


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Automated essay scoring: learn a prompt from human-scored essays, then score new ones.

    \b
    Example:
      corater train marked.csv --out models
      corater score new.csv --models models --out scores.csv
    """


def main() -> None:
    """Set up the process, and run the `corater` command."""
    runtime_settings.configure_process()
    runtime_settings.skip_collection_at_exit()
    if sys.argv[1:2] == ["score"]:
        runtime_settings.configure_scoring_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal's encoding may lack a character of a prompt's name.
        sys.stdout.reconfigure(errors="replace")
    if sys.platform != "win32":
        # Exiting by an exception removes half-written output and temporary copies of essays.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_CODE_BASE + number))
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    app(prog_name="corater")

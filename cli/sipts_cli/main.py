"""The `sipts` command. Every module here imports the heavy parts inside its functions, so that --help is quick."""

import gc
import io
import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from sipts.errors import SiptsError
from sipts_cli import datasets, jobs, models, operate
from sipts_cli.attack import attack
from sipts_cli.dashboard import dashboard
from sipts_cli.demo import demo
from sipts_cli.detect import detect
from sipts_cli.evaluate import evaluate
from sipts_cli.output import plain
from sipts_cli.redteam import redteam
from sipts_cli.search import search
from sipts_cli.serve import serve

ERROR, INTERRUPTED = 2, 130


class _Command(TyperCommand):
    """Of a repeated option only the last counts. That suits a number or a setting, but would lose a path or a name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            overridable = getattr(option, "rich_help_panel", None) or option.metavar in ("", "N", "X")
            if count > 1 and not (option.multiple or overridable):
                raise SiptsError(f"{option.opts[0]} was given {count} times, and takes only one value.")
        return super().parse_args(ctx, args)


class _UnheardWhenClosed(io.FileIO):
    """Progress that no one reads any more, as after `| head`, must not end a job."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


app = typer.Typer(no_args_is_help=True, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
COMMANDS = demo, search, detect, evaluate, dashboard, serve, attack, redteam, operate.orchestrator, operate.worker
for command in COMMANDS:
    app.command(cls=_Command)(command)
for name, group in {"jobs": jobs.app, "datasets": datasets.app, "models": models.app, "db": operate.db}.items():
    app.add_typer(group, name=name, no_args_is_help=True)
    for subcommand in group.registered_commands:
        subcommand.cls = _Command


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sipts {version('sipts')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find detectors for adversarial images, and run them. Start with `sipts demo`."""


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. Typer's own loop is not used, as it ends some failures with 1."""
    try:
        status = _invoke(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return ERROR
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except SystemExit as exit:
        return ERROR if exit.code else 0
    except Exception as error:
        if os.environ.get("SIPTS_DEBUG"):
            logging.exception("The command failed.")
        if message := _explain(error):
            print(f"sipts: {plain(message)}", file=sys.stderr)
        return ERROR
    return status


def _invoke(arguments: Sequence[str]) -> int:
    root = typer.main.get_command(app)
    _unlabel_flags(root, typer.Context(root, **root.context_settings))
    try:
        with root.make_context("sipts", list(arguments)) as context:
            root.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    return 0


def _unlabel_flags(command: Any, context: typer.Context) -> None:
    """Typer's help puts <bool> after a flag, as if it took a value."""
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _unlabel_flags(subcommand, context)


def _explain(error: Exception) -> str:
    if isinstance(error, SiptsError):
        return str(error)
    if hasattr(error, "format_message"):  # A usage error. Which package defines its class depends on Typer's version.
        return " ".join(error.format_message().split())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"unexpected {type(error).__name__}: {error} (set SIPTS_DEBUG=1 for a traceback)"


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if isinstance(sys.stderr, io.TextIOWrapper):
        stream = io.BufferedWriter(_UnheardWhenClosed(sys.stderr.fileno(), "w", closefd=False))
        sys.stderr = io.TextIOWrapper(stream, sys.stderr.encoding, "backslashreplace", line_buffering=True)
    status = run(sys.argv[1:])
    gc.freeze()  # Collecting Numba's objects on the way out would take an eighth of a short command's time.
    sys.exit(status)

"""The command line. It parses options and prints; everything it does is one public library call."""

import atexit
import gc
import logging
import os
import warnings

import click
import cloup

from ..devices import ONE_THREAD
from ..errors import FewpixError, unknown
from . import experiments, tools


class _Commands(cloup.Group):
    """Turns a user's mistake into a line or two, with no traceback."""

    def invoke(self, context: click.Context) -> object:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
                return super().invoke(context)
        except FewpixError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(f"{error.strerror or error}: {error.filename or ''}".rstrip(": ")) from None
        except KeyboardInterrupt as interrupt:
            click.echo(f"Interrupted. {interrupt}", err=True)
            context.exit(130)

    def resolve_command(
        self, context: click.Context, arguments: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if arguments[0] not in self.commands and not arguments[0].startswith("-"):
            raise unknown("command", arguments[0], self.commands)
        return super().resolve_command(context, arguments)


@click.group(
    cls=_Commands,
    sections=[
        cloup.Section("Experiments", experiments.COMMANDS),
        cloup.Section("Stored runs", [*experiments.RUN_COMMANDS, tools.replay]),
        cloup.Section("Policies and components", [tools.inspect, tools.harden, tools.list_names]),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="`fewpix COMMAND --help` shows a command's options, with examples.",
)
@click.version_option(package_name="fewpix")
def main() -> None:
    """Find the few pixels, on the few frames, that make a trained Atari policy fail."""
    # Searching all imported objects for cycles, repeatedly and then at exit, would take a fifth of a short command.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    os.environ.update(ONE_THREAD)  # with --workers 1, this process is the worker
    log = logging.getLogger("fewpix")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]

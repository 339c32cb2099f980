"""The `penchant` command. Its modules import the heavy parts only when a command runs."""

import atexit
import gc
import importlib
import pkgutil
import signal
import sys

import typer

from penchant.errors import PenchantError


def build() -> typer.Typer:
    """The commands of every module here that has a `commands` group."""
    app = typer.Typer(
        help="Serve per-category probabilities and decisions, and learn from clicks.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "commands"):
            app.add_typer(module.commands)
    return app


def main() -> None:
    # The imports make many objects and no garbage. Collecting took a third of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # By default SIGTERM runs no `finally`, which would leave half-written files behind.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        build()(prog_name="penchant")
    except PenchantError as error:
        sys.exit(f"penchant: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"penchant: {where}{error.strerror or error}")
    finally:
        signal.signal(signal.SIGTERM, earlier)

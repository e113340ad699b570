"""The `sparselens` command. Commands import what they need when they run, so help is quick."""

import os
import sys

import typer

from sparselens.cli import demo, inspect, plenoptic, train
from sparselens.cli.options import Failure, report

app = typer.Typer(
    help="Sparse coding and dictionary learning for computational imaging.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, plenoptic.simulate, plenoptic.reconstruct, inspect.compare):
    app.command()(command)
app.add_typer(train.app, name="train")
app.add_typer(inspect.show, name="show")


def main() -> None:
    # OpenBLAS's idle threads would spin for a while on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        app(prog_name="sparselens")
    except Failure as error:
        report(error)
        sys.exit(1)

"""The `sparselens` command. Commands import what they need when they run, so help is quick."""

import os
import sys
import warnings
from typing import Annotated

import typer

import sparselens
from sparselens.cli.commands import (
    captures,
    classification,
    compression,
    cubes,
    inspect,
    photographs,
    plenoptic,
    restoration,
    train,
)
from sparselens.cli.options import Failure, report
from sparselens.cli.runner.interrupts import prompt_interrupts

app = typer.Typer(
    help="Sparse coding and dictionary learning for computational imaging.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sparselens {sparselens.__version__}, with {sparselens.instruction_set()} kernels")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


for command in (
    plenoptic.demo,
    plenoptic.simulate,
    plenoptic.reconstruct,
    captures.calibrate,
    captures.views,
    captures.refocus,
    restoration.denoise,
    restoration.inpaint,
    restoration.deblur,
    photographs.upscale,
    photographs.enhance,
    photographs.fuse,
    cubes.spectral,
    cubes.demosaic,
    compression.compress,
    compression.decompress,
    classification.classify,
    inspect.compare,
):
    app.command()(command)
app.add_typer(train.app, name="train")
app.add_typer(inspect.show, name="show")


def main() -> None:
    # OpenBLAS's idle threads would spin for a while on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        with prompt_interrupts(), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda text, *_: print(f"note: {text}", file=sys.stderr)
            app(prog_name="sparselens")
    except Failure as error:
        report(error)
        sys.exit(1)

"""The files of one run of a job, and their way to a machine that cannot see them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sparselens._notes import Progress, collecting_notes, note
from sparselens.io.files import writing
from sparselens.io.images import files_read, files_written

Contents = list[dict[str, bytes]]
"""For each path of a task, the files that it stands for: ENVI and OME-TIFF have several."""


@dataclass(frozen=True)
class Task:
    source: Path
    output: Path | None = None
    partner: Path | None = None
    """A second input, such as a mask."""
    extra: Path | None = None
    """A second output, such as a depth map."""

    @property
    def target(self) -> Path:
        """The output, for a job that always has one."""
        assert self.output
        return self.output

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.source, self.partner) if path]

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.output, self.extra) if path]

    def read(self) -> Contents:
        return [{file.name: file.read_bytes() for file in files_read(path)} for path in self.inputs]

    def run_on(self, contents: Contents, job: "Job") -> tuple[Any, Contents]:
        """Run the job on copies in a scratch folder. Returns its result, and what it wrote."""
        with TemporaryDirectory(prefix="sparselens-") as scratch:
            paths = {role: path for role, path in vars(self).items() if path}
            copies = {role: Path(scratch, role, path.name) for role, path in paths.items()}
            there = Task(**copies)
            for copy, files in zip(there.inputs, contents, strict=True):
                copy.parent.mkdir()
                for name, content in files.items():
                    copy.with_name(name).write_bytes(content)

            def renamed(text: str) -> str:
                for role, path in paths.items():
                    text = text.replace(str(copies[role]), str(path))
                return text

            try:
                with collecting_notes() as notes:
                    result = job(there, None)
            except ValueError as error:
                raise ValueError(renamed(str(error))) from None
            for warning in notes:
                note(type(warning)(renamed(str(warning))))
            folders = [copy.parent for copy in there.outputs]
            return result, [{f.name: f.read_bytes() for f in one.glob("*")} for one in folders]

    def write(self, contents: Contents) -> None:
        """No file takes its place until all are whole."""
        with ExitStack() as stack:
            for path, files in zip(self.outputs, contents, strict=True):
                for name, content in files.items():
                    # An ENVI pair that exists here may have other names, and a second header.
                    *headers, data = files_written(path)
                    for target in headers if name.lower().endswith(".hdr") else [data]:
                        file = stack.enter_context(writing(target))
                        file.write(content)
                        file.flush()


Job = Callable[[Task, Progress | None], Any]

"""The files of one run of a job, and their way to a machine that cannot see them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sparselens._notes import collecting_notes, note
from sparselens.io.files import writing
from sparselens.io.images import files_read, files_written

Job = Callable[..., Any]
"""Called with a task's inputs, then its outputs, then a function for its progress."""
Contents = list[dict[str, bytes]]
"""For each path of a task, the files that it stands for: ENVI has two."""


@dataclass(frozen=True)
class Task:
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...] = ()

    def read(self) -> Contents:
        return [{file.name: file.read_bytes() for file in files_read(path)} for path in self.inputs]

    def run_on(self, contents: Contents, job: Job) -> tuple[Any, Contents]:
        """Run the job on copies in a scratch folder. Returns its result, and what it wrote."""
        paths = [*self.inputs, *self.outputs]
        with TemporaryDirectory(prefix="sparselens-") as scratch:
            copies = [Path(scratch, str(k), path.name) for k, path in enumerate(paths)]
            for copy, files in zip(copies, contents, strict=False):
                copy.parent.mkdir()
                for name, content in files.items():
                    copy.with_name(name).write_bytes(content)

            def renamed(text: str) -> str:
                for copy, path in zip(copies, paths, strict=True):
                    text = text.replace(str(copy), str(path))
                return text

            try:
                with collecting_notes() as notes:
                    result = job(*copies, None)
            except ValueError as error:
                raise ValueError(renamed(str(error))) from None
            for warning in notes:
                note(type(warning)(renamed(str(warning))))
            folders = [copy.parent for copy in copies[len(self.inputs) :]]
            return result, [{f.name: f.read_bytes() for f in one.glob("*")} for one in folders]

    def write(self, contents: Contents) -> None:
        """No file takes its place until all are whole."""
        with ExitStack() as stack:
            for path, files in zip(self.outputs, contents, strict=True):
                for name, content in files.items():
                    # An ENVI header that exists here may name its data in another way.
                    target = files_written(path)[-1] if name.endswith(".img") else None
                    file = stack.enter_context(writing(target or path.with_name(name)))
                    file.write(content)
                    file.flush()

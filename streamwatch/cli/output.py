"""Where a command's result goes: to stdout, or to the file named with `--output`."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from streamwatch.errors import InputError


def check_output(output: Path, paths: Sequence[str]) -> None:
    """Check the output's path before the work, which can be long."""
    from glob import glob

    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"--output {output}: expected a file in a folder that exists")
    inputs = (Path(name) for path in paths for name in (path, *glob(path, recursive=True)))  # noqa: PTH207
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"--output {output}: that is one of the input files")


def write(texts: Iterable[str], output: Path | None) -> None:
    """Write as UTF-8, whatever the locale."""
    if output is None:
        sys.stdout.buffer.writelines(text.encode() for text in texts)
        sys.stdout.buffer.flush()
        return
    try:
        with output.open("w", encoding="utf-8") as file:
            file.writelines(texts)
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}") from None


def source_name(paths: Sequence[str]) -> str:
    """Name the input files for a page, without their folders."""
    names = ["standard input" if path == "-" else Path(path).name for path in paths]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")

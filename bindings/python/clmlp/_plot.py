"""Draws a model with the command's `plot`."""

import csv
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ._arrays import Array
from ._errors import ArgumentError, Error
from ._files import FilePath

COMMAND_PATH = Path(__file__).resolve().with_name("_command")


@dataclass(frozen=True)
class Plot:
    """An SVG figure, which a notebook shows inline."""

    svg: str = field(repr=False)

    def save(self, path: FilePath) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


def write_points(path: Path, points: Array, labels: Any) -> None:
    columns = points.T.tolist()
    if labels is not None:
        if np.shape(labels) != (len(points),):
            raise ArgumentError(f"labels has shape {np.shape(labels)}, expected ({len(points)},)")
        columns.append(np.asarray(labels).tolist())
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(zip(*columns))


def draw_plot(
    save_model: Callable[[Path], None],
    title: str,
    points: Array | None,
    labels: Any,
    bounds: Sequence[float] | None,
) -> Plot:
    with TemporaryDirectory() as directory:
        # The figure's title is the name of the model's file.
        model_path = Path(directory, "model", title)
        model_path.parent.mkdir()
        save_model(model_path)
        arguments: list[Any] = ["plot", model_path, "-o", "plot.svg", "--device", "host"]
        if points is not None:
            write_points(Path(directory, "points.csv"), points, labels)
            arguments += ["--points=points.csv", "--no-header", "--delimiter=,", "--decimal=."]
        if bounds is not None:
            arguments.append("--range=" + ",".join(str(float(bound)) for bound in bounds))
        process = subprocess.run([COMMAND_PATH, *arguments], cwd=directory, capture_output=True)
        if process.returncode:
            message = process.stderr.decode(errors="replace").partition("\n")[0]
            raise Error(message or f"clmlp plot ended with status {process.returncode}")
        return Plot(Path(directory, "plot.svg").read_text(encoding="utf-8"))

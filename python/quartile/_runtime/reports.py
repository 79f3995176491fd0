"""`perf_report`: a function's results over a range of inputs, as a table and a plot."""

from __future__ import annotations

import csv
import importlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import ArgumentError


@dataclass(eq=False)
class Benchmark:
    """One table, with a row for each of `x_vals` and a column for each of `line_vals`.

    An item of `x_vals` is a value for each of `x_names`, or one for all of them. `args` are the
    function's other arguments, and `styles` a colour and a line style for each column.
    """

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: Mapping[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


@dataclass
class _Row:
    inputs: Sequence[Any]
    results: list[Sequence[Any]]
    """For each line its value, which the least and the greatest may follow."""


class Mark:
    """What `perf_report` makes of a function."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | Path = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Plots need matplotlib, and `return_df` needs pandas. `kwargs` go to the function."""
        frames = []
        benchmarks = self.benchmarks
        for benchmark in [benchmarks] if isinstance(benchmarks, Benchmark) else benchmarks:
            rows = [self._measure(benchmark, x, kwargs) for x in benchmark.x_vals]
            unit = f" ({benchmark.ylabel})" if benchmark.ylabel else ""
            heading = [*benchmark.x_names, *(f"{name}{unit}" for name in benchmark.line_names)]
            table = [[*row.inputs, *(result[0] for result in row.results)] for row in rows]
            if diff_col and len(benchmark.line_vals) == 2:
                heading, table = [*heading, "Diff"], [[*row, row[-1] - row[-2]] for row in table]
            text = [heading, *([_spell(cell, save_precision) for cell in row] for row in table)]
            if print_data:
                print(f"{benchmark.plot_name}:\n{_align(text)}")
            if save_path:
                Path(save_path).mkdir(parents=True, exist_ok=True)
                with open(Path(save_path, f"{benchmark.plot_name}.csv"), "w", newline="") as file:
                    csv.writer(file).writerows(text)
            if benchmark.plot_name and (show_plots or save_path):
                _plot(benchmark, rows, show_plots, save_path)
            if return_df:
                frames.append(importlib.import_module("pandas").DataFrame(table, columns=heading))
        if not return_df:
            return None
        return frames[0] if isinstance(benchmarks, Benchmark) else frames

    def _measure(self, benchmark: Benchmark, x: Any, others: Mapping[str, Any]) -> _Row:
        inputs = x if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
        if len(inputs) != len(benchmark.x_names):
            raise ArgumentError(f"{x!r} must have a value for each of {benchmark.x_names}")
        named = {**dict(zip(benchmark.x_names, inputs, strict=True)), **benchmark.args, **others}
        results = [self.fn(**named, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
        return _Row(
            inputs, [each if isinstance(each, list | tuple) else [each] for each in results]
        )


def perf_report(
    benchmarks: Benchmark | Sequence[Benchmark],
) -> Callable[[Callable[..., Any]], Mark]:
    """Gives a function that returns a measurement a method `run`, which makes the reports."""
    return lambda fn: Mark(fn, benchmarks)


def _spell(cell: object, digits: int) -> str:
    return f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell)


def _align(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in table)


def _plot(benchmark: Benchmark, rows: list[_Row], show: bool, folder: str | Path) -> None:
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError:
        warnings.warn("there is no plot, since matplotlib is not installed", stacklevel=3)
        return
    figure, axes = pyplot.subplots()
    x = [row.inputs[0] for row in rows]
    for line, name in enumerate(benchmark.line_names):
        colour, style = benchmark.styles[line] if benchmark.styles else (None, None)
        values, *bounds = zip(*(row.results[line] for row in rows), strict=False)
        axes.plot(x, values, label=name, color=colour, linestyle=style)
        if bounds:
            axes.fill_between(x, *bounds, alpha=0.15, color=colour)
    axes.legend()
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
    axes.set(xscale="log" if benchmark.x_log else "linear")
    axes.set(yscale="log" if benchmark.y_log else "linear")
    if folder:
        figure.savefig(Path(folder, f"{benchmark.plot_name}.png"))
    if show:
        pyplot.show()
    pyplot.close(figure)

"""Draw an SVG for each measure in a file that `./dev bench --json` wrote."""

import argparse
import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from bench.estimates import CONFIDENCE
from bench.report import FORMAT_VERSION
from bench.runners import BASELINE

Axes = Any
Measure = dict[str, Any]  # as in the file
Rows = dict[str, dict[str, dict[str, float] | None]]  # estimates by job, then by runner

# Okabe and Ito's colours, which the colour-blind can tell apart, with blues for trapbox's mechanisms.
COLOURS = {
    BASELINE: "#555555",
    "seccomp": "#b0b0b0",
    "trapbox": "#0072b2",
    "no-fast-path": "#56b4e9",
    "no-sync-wake": "#b5dcf3",
    "trapbox-epoll": "#003f63",
    "proxied": "#cc79a7",
    "proxied-epoll": "#e8c0d6",
    "runsc": "#d55e00",
    "bubblewrap": "#009e73",
    "proot": "#e69f00",
}
OTHER_COLOUR = "#f0e442"
STYLE = {
    "svg.fonttype": "none",  # text stays text, which keeps the files small
    "svg.hashsalt": "trapbox",  # the same figures give the same file
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
}
SIZE_INCHES = (8, 3.5)
TITLE_COLUMNS = 90
GROUP_WIDTH = 0.84


def select(measure: Measure, field: str) -> Rows:
    return {
        job: {runner: cell[field] for runner, cell in row.items()} for job, row in measure["jobs"].items()
    }


def points(rows: Rows, runner: str) -> tuple[list[int], list[float], list[list[float]]]:
    """For each job that the runner finished: its index, its median, and how far its interval reaches."""
    found = {index: cell for index, row in enumerate(rows.values()) if (cell := row.get(runner))}
    below = [cell["median"] - cell["low"] for cell in found.values()]
    above = [cell["high"] - cell["median"] for cell in found.values()]
    return list(found), [cell["median"] for cell in found.values()], [below, above]


def use_log_scale(axes: Axes, suffix: str = "") -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=20))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}{suffix}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def draw_bars(axes: Axes, rows: Rows, runners: list[str], base: float) -> None:
    width = GROUP_WIDTH / max(len(runners), 1)
    for number, runner in enumerate(runners):
        indexes, medians, errors = points(rows, runner)
        shift = (number + 0.5) * width - GROUP_WIDTH / 2
        if indexes:
            axes.bar(
                [index + shift for index in indexes],
                [median - base for median in medians],
                width,
                bottom=base,
                yerr=errors,
                error_kw={"linewidth": 0.6},
                color=COLOURS.get(runner, OTHER_COLOUR),
                label=runner,
            )
        for index in set(range(len(rows))) - set(indexes):
            axes.text(index + shift, base, " failed", rotation=90, ha="center", va="bottom", fontsize=7)
    axes.set_xticks(range(len(rows)), list(rows))
    axes.set_xlim(-0.6, len(rows) - 0.4)


def draw_ratios(axes: Axes, measure: Measure, runners: list[str]) -> None:
    rows = select(measure, "ratio")
    if "mean_ratio" in measure:
        rows["geometric mean"] = measure["mean_ratio"]
    use_log_scale(axes, "x")
    axes.use_sticky_edges = False
    draw_bars(axes, rows, [runner for runner in runners if runner != BASELINE], base=1)
    axes.axhline(1, color=COLOURS[BASELINE], linewidth=0.8, label=BASELINE)
    axes.set_ylabel("time over native (lower is better)")


def value_label(measure: Measure) -> str:
    if "better" not in measure:  # an earlier trapbox wrote the file
        return str(measure["unit"])
    return f"{measure['quantity']}, {measure['unit']} ({measure['better']} is better)"


def caption(measure: Measure) -> str:
    rounds = measure["rounds"]
    marks = "Points" if measure["plot"] == "lines" else "Bars"
    figure = "the ratio to native" if measure["plot"] == "ratios" else "the samples"
    spread = f"its {CONFIDENCE:.0%} confidence interval" if rounds >= 6 else "the least and the greatest"
    return f"{marks}: the median of {figure} in {rounds} round{'s' * (rounds > 1)}. Error bars: {spread}."


def draw_values(axes: Axes, measure: Measure, runners: list[str]) -> None:
    draw_bars(axes, select(measure, "value"), runners, base=0)
    axes.set_ylabel(value_label(measure))


def draw_lines(axes: Axes, measure: Measure, runners: list[str]) -> None:
    rows = select(measure, "value")
    sizes = [int(job) for job in rows]
    for runner in runners:
        indexes, medians, errors = points(rows, runner)
        style = {"marker": "o", "markersize": 3, "elinewidth": 0.6, "label": runner}
        colour = COLOURS.get(runner, OTHER_COLOUR)
        if indexes:
            axes.errorbar([sizes[index] for index in indexes], medians, errors, color=colour, **style)
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.set_xticks([], minor=True)
    use_log_scale(axes)
    axes.set_xlabel(measure.get("across", ""))
    axes.set_ylabel(value_label(measure))


DRAWERS = {"ratios": draw_ratios, "values": draw_values, "lines": draw_lines}


def draw(measure: Measure, runners: list[str], path: Path) -> None:
    figure = Figure(figsize=SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    DRAWERS[measure["plot"]](axes, measure, runners)
    axes.set_title(textwrap.fill(measure["title"], TITLE_COLUMNS), loc="left", fontsize=10)
    axes.grid(axis="y", color="#e6e6e6", linewidth=0.6)
    if len(measure["jobs"]) > 7:
        axes.tick_params(axis="x", labelrotation=20)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.supxlabel(caption(measure), fontsize=8, color=COLOURS[BASELINE])
    figure.savefig(path, metadata={"Date": None})


def load(path: Path) -> dict[str, Any]:
    document = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(document, dict) or document.get("format") != FORMAT_VERSION:
        raise ValueError(f"not the benchmark's results in format {FORMAT_VERSION}")
    return document


def pick(wanted: str | None, known: list[str]) -> list[str]:
    names = wanted.split(",") if wanted else known
    for name in names:
        if name not in known:
            raise ValueError(f"it has no {name!r}: choose from {', '.join(known)}")
    return names


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev plot", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE")
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write MEASURE.svg")
    parser.add_argument("--measures", metavar="NAME,...", help="the measures to draw (all)")
    parser.add_argument("--runners", metavar="NAME,...", help="the runners to show (all)")
    options = parser.parse_args()
    matplotlib.rcParams.update(STYLE)
    try:
        document = load(options.results)
        runners = pick(options.runners, list(document["versions"]))
        for name in pick(options.measures, list(document["measures"])):
            options.folder.mkdir(parents=True, exist_ok=True)
            draw(document["measures"][name], runners, options.folder / f"{name}.svg")
            print(options.folder / f"{name}.svg")
    except OSError as error:
        print(f"plot: {error}", file=sys.stderr)
        return 1
    except ValueError as error:
        print(f"plot: {options.results}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

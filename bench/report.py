"""The outcome of a run, as Markdown, JSON and CSV."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from bench.estimates import CONFIDENCE, Estimate, geometric_mean
from bench.measures.jobs import Jobs
from bench.measures.project import Project
from bench.runners import BASELINE
from bench.sampling import Table

FORMAT_VERSION = 1
OVERALL = (Jobs, Project)


@dataclass(frozen=True)
class Report:
    machine: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why each of these runners cannot start
    tables: list[Table] = field(default_factory=list)

    def has_failed(self, runner: str) -> bool:
        return runner in self.left_out or any(
            culprit == runner for table in self.tables for _, culprit, _ in table.failures()
        )

    def overall_ratios(self) -> dict[str, Estimate | None]:
        """Each runner's geometric mean over the jobs of `OVERALL`. Empty unless all of those were run."""
        jobs = [(table, job) for table in self.tables if type(table.measure) in OVERALL for job in table.rows]
        if len(jobs) < sum(len(kind.jobs) for kind in OVERALL):
            return {}
        means = {}
        for runner in self.versions:
            ratios = [ratio for table, job in jobs if (ratio := table.ratio(job, runner))]
            means[runner] = geometric_mean(ratios) if len(ratios) == len(jobs) else None
        return means


def as_markdown(report: Report) -> str:
    peers = [[name, version] for name, version in report.versions.items() if name != BASELINE]
    peers += [[name, f"left out, cannot start: {cause}"] for name, cause in report.left_out.items()]
    blocks = [
        "## Machine",
        "\n".join(f"- {key}: {value}" for key, value in report.machine.items()),
        _grid([["runner", "version"], *peers], align_right=False),
        "Each cell gives the median and, in brackets, the median of each round's ratio to native. "
        f"A range is the {CONFIDENCE:.0%} confidence interval of the figure before it; "
        "under six rounds, it is the least and the greatest.",
    ]
    for table in report.tables:
        blocks += _section(table, list(report.versions))
    if means := report.overall_ratios():
        del means[BASELINE]
        rows = [["", *means], ["geometric mean", *(_ratio(mean) or "failed" for mean in means.values())]]
        count, names = sum(len(kind.jobs) for kind in OVERALL), " and ".join(kind.name for kind in OVERALL)
        blocks += [f"## All {count} jobs of {names}", _grid(rows, align_right=True)]
    return "\n\n".join(blocks)


def as_json(report: Report) -> str:
    document = {
        "format": FORMAT_VERSION,
        "machine": report.machine,
        "versions": report.versions,
        "left_out": report.left_out,
        "measures": {
            table.measure.name: _table_fields(table, list(report.versions)) for table in report.tables
        },
    }
    if means := report.overall_ratios():
        document["overall_ratio"] = means
    return json.dumps(document, indent=2, ensure_ascii=False, default=asdict) + "\n"


def as_csv(report: Report) -> str:
    """A row for each sample. A job that failed under a runner has one row, with the cause."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["group", "title", "job", "runner", "unit", "round", "value", "failure"])
    for table in report.tables:
        for job, row in table.rows.items():
            for runner, series in row.items():
                key = [table.measure.name, _inert(table.measure.title), job, runner, table.measure.unit]
                if series.failure:
                    writer.writerow([*key, "", "", _inert(series.failure)])
                else:
                    writer.writerows([*key, *sample, ""] for sample in enumerate(series.samples, 1))
    return text.getvalue()


def _inert(text: str) -> str:
    """Keep a spreadsheet from taking the text for a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@")) or text[:1].isspace() else text


def _table_fields(table: Table, runners: Sequence[str]) -> dict[str, object]:
    jobs = {
        job: {
            runner: {
                "value": series.value,
                "ratio": table.ratio(job, runner),
                "samples": series.samples,
                "failure": series.failure,
            }
            for runner, series in row.items()
        }
        for job, row in table.rows.items()
    }
    measure = table.measure
    fields: dict[str, object] = {"title": measure.title, "unit": measure.unit, "plot": measure.plot}
    fields |= {"quantity": measure.quantity, "better": measure.better, "across": measure.across}
    fields |= {"rounds": table.rounds, "pinned": table.pinned, "jobs": jobs}
    if table.has_summary("mean"):
        fields["mean_ratio"] = {runner: table.mean_ratio(runner) for runner in runners}
    if table.has_summary("growth"):
        fields["growth"] = {runner: table.growth(runner) for runner in runners}
    return fields


def _section(table: Table, runners: Sequence[str]) -> list[str]:
    measure = table.measure
    rows = [[measure.unit, *runners]]
    rows += [[job, *(_cell(table, job, runner) for runner in runners)] for job in table.rows]
    if table.has_summary("mean"):
        rows.append(["geometric mean", "", *(_ratio(table.mean_ratio(runner)) for runner in runners[1:])])
    if table.has_summary("growth"):
        rows.append(["last over first", *(_ratio(table.growth(runner)) for runner in runners)])
    blocks = [
        f"## {measure.title}{' (higher is better)' if measure.better == 'higher' else ''}",
        f"Rounds: {table.rounds}, {'pinned to one core' if table.pinned else 'unpinned'}.",
        _grid(rows, align_right=True),
    ]
    if failures := [f"- {job} failed under {runner}: {cause}" for job, runner, cause in table.failures()]:
        blocks.append("\n".join(failures))
    return blocks


def _cell(table: Table, job: str, runner: str) -> str:
    value = table.rows[job][runner].value
    if value is None:
        return "failed"
    if runner == BASELINE:
        return f"{_figure(value.median)} ({_interval(value)})"
    return f"{_figure(value.median)} {_ratio(table.ratio(job, runner))}".rstrip()


def _ratio(ratio: Estimate | None) -> str:
    return "" if ratio is None else f"({_figure(ratio.median)}x, {_interval(ratio)})"


def _interval(value: Estimate) -> str:
    return f"{_figure(value.low)}-{_figure(value.high)}"


def _figure(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3
    return f"{value:.{decimals}f}"


def _grid(rows: Sequence[Sequence[str]], align_right: bool) -> str:
    """A Markdown table under the first row, padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + (":" if index and align_right else "-") for index, width in enumerate(widths)]
    lines = []
    for row in (rows[0], rule, *rows[1:]):
        cells = (
            cell.rjust(widths[index]) if index and align_right else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)

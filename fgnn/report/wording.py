"""The texts that several tables share: a cell, an interval, and the notes below."""

import statistics
from collections import Counter, defaultdict

from fgnn.report.runs import Run


def cell_text(runs: list[Run], values: list[float]) -> str:
    """Mean ± deviation of the runs' `values`, and a count of the runs that gave none."""
    counts = Counter(run.status for run in runs if run.status != "ok")
    if counts["not applicable"]:
        return "not applicable"
    others = [f"{count} {status}" for status, count in sorted(counts.items())]
    if not values:
        return ", ".join(others)
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    warned = " !" if any(run.record.get("warnings") for run in runs) else ""
    tally = ", ".join([f"n={len(values)}", *others])
    return f"{statistics.fmean(values):.2f}{spread} ({tally}){warned}"


def interval_text(mean: float, margin: float | None) -> str:
    """A signed difference, with its interval if it has one."""
    ends = "" if margin is None else f" [{mean - margin:+z.2f}, {mean + margin:+z.2f}]"
    return f"{mean:+z.2f}{ends}"


def remarks_on(runs: list[Run]) -> list[str]:
    remarks = sorted(run.record["error"] for run in runs if run.status == "not applicable")
    if any(run.record.get("warnings") for run in runs):
        remarks.append("! A run of this cell has a warning in its result.json.")
    if any(run.record["provenance"]["generated"] for run in runs):
        remarks.append("A generated graph is made up: its figures say nothing about real data.")
    versions = defaultdict(set)
    for run in runs:
        for part, code in run.record["provenance"].get("user_code", {}).items():
            versions[run.settings[f"{part}._target_"]].add(code)
    for name in sorted(name for name, codes in versions.items() if len(codes) > 1):
        remarks.append(f"Warning: these runs mix several versions of {name}. Repeat their sweeps.")
    return remarks


def origin(runs: list[Run], commands: list[str]) -> list[str]:
    """The commands, and the machine time. Runs that failed cost time too."""
    metrics = [run.record.get("metrics", {}) for run in runs]
    times = [x for each in metrics if (x := each.get("cpu_seconds", each.get("run_seconds")))]
    notes = [f"Command: {command}" for command in commands]
    if times:
        count = f"{len(times):,} run{'s' * (len(times) > 1)}"
        notes.append(f"Machine time: {_duration(sum(times))} for {count}.")
    return notes


def _duration(seconds: float) -> str:
    unit, size = next((x for x in [("h", 3600), ("min", 60)] if seconds >= x[1]), ("s", 1))
    return f"{seconds / size:.1f} {unit}"

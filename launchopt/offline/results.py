"""The trials of one launch on one kind of device: the journal, and its exports."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from . import formats
from .folder import Pathlike
from .formats import Study, Trial, Value, naming, read_file, replacing
from .knobs import flattened

_COLUMNS = "kernel launch device trial status seconds speedup problem host release".split()


@dataclass(frozen=True)
class Cached:
    """A variant that a run left in the cache: its best, or a better one that was there."""

    defines: dict[str, Value] | None
    plan: dict[str, Any]
    speedup: float  # over the driver's build with the same macros


@dataclass
class Tuning:
    study: Study
    trials: list[Trial]
    cached: list[Cached] = field(default_factory=list)
    reason: str | None = None  # why the kernel as recorded cannot be specialized

    @property
    def count(self) -> int:
        """Plans that compile to the code of an earlier one cost little, and are not counted."""
        return sum(trial.status != "duplicate" for trial in self.trials)

    @property
    def spent(self) -> float:
        return sum(trial.spent for trial in self.trials)

    @property
    def ranking(self) -> list[Trial]:
        """The verified trials, fastest first."""
        timed = (trial for trial in self.trials if trial.status in ("timed", "abandoned"))
        return sorted(timed, key=lambda trial: trial.seconds or 0.0)

    @property
    def best(self) -> Trial | None:
        return next(iter(self.ranking), None)

    def speedup(self, trial: Trial) -> float | None:
        """Over the launch as recorded."""
        stocks = (t for t in self.trials if t.defines is t.plan is None)
        stock = next((t.seconds for t in stocks if t.release == trial.release), None)
        return stock / trial.seconds if stock and trial.seconds else None

    def rows(self) -> list[dict[str, Any]]:
        """One flat record for each trial, as `pandas.DataFrame` takes them."""
        study, rows = self.study, []
        for number, t in enumerate(self.trials, 1):
            cells = study.kernel, study.launch, study.device.name, number, t.status, t.seconds
            row = dict(
                zip(_COLUMNS, (*cells, self.speedup(t), t.problem, t.host, t.release), strict=True)
            )
            row |= {"recorded": int(t.defines is None), "variant": int(t.plan is not None)}
            row |= {f"D.{name}": value for name, value in (t.defines or {}).items()}
            rows.append(row | {f"plan.{k}": v for k, v in flattened(t.plan or {}).items()})
        return rows


class Journal:
    """A line for each trial as it ends, so that a kill loses only the one that was running."""

    def __init__(self, path: Path, study: Study, restart: bool) -> None:
        self.path = path
        if restart or not path.exists():
            with replacing(path) as file:
                file.write(formats.dumps(study, indent=None))
        text = read_file(path)
        self.trials = _parse_journal(text, path).trials
        if not text.endswith(b"\n"):
            with naming(path), path.open("r+b") as file:
                file.truncate(text.rfind(b"\n") + 1)

    def add(self, trial: Trial) -> None:
        with naming(self.path), self.path.open("ab") as file:
            file.write(json.dumps(msgspec.to_builtins(trial)).encode() + b"\n")
        self.trials.append(trial)


def _parse_journal(text: bytes, path: Path) -> Tuning:
    head, *lines = text.split(b"\n")
    study, trials = formats.loads(Study, head, path), []
    for number, line in enumerate(lines[:-1], 2):  # the last is empty, or was cut off by a kill
        where = f"{path}, line {number}"
        trials.append(formats.convert(formats.parse_json(line, where), Trial, where))
    return Tuning(study, trials)


def load_tuning(path: Pathlike) -> list[Tuning]:
    """From a recording's folder, one journal in it, or a file that `write_json` wrote."""
    path = Path(path)
    if path.is_dir():
        return [each for file in sorted(path.glob("tuning/*.jsonl")) for each in load_tuning(file)]
    if path.suffix == ".jsonl":
        return [_parse_journal(read_file(path), path)]
    report = formats.loads(formats.Report, read_file(path), path)
    return [Tuning(each.study, each.trials) for each in report.tunings]


def write_json(tunings: Sequence[Tuning], path: Pathlike) -> None:
    report = formats.Report([formats.Tuned(each.study, each.trials) for each in tunings])
    with replacing(Path(path)) as file:
        file.write(formats.dumps(report))


def write_csv(tunings: Sequence[Tuning], path: Pathlike) -> None:
    rows, text = [row for each in tunings for row in each.rows()], io.StringIO(newline="")
    writer = csv.DictWriter(text, list(dict.fromkeys([*_COLUMNS, *(k for r in rows for k in r)])))
    writer.writeheader()
    writer.writerows({name: _as_text(cell) for name, cell in row.items()} for row in rows)
    with replacing(Path(path)) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _as_text(cell: Any) -> Any:
    """A spreadsheet would take it for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

"""What the command line chose, and the tables that every benchmark prints."""

import sys
from statistics import median
from typing import NamedTuple


class Options(NamedTuple):
    rounds: int
    scale: float
    # Empty for all.
    cases: list[str]
    contenders: list[str]

    def sized(self, full, least=1):
        return max(least, round(full * self.scale))

    def cases_of(self, names):
        return [name for name in names if not self.cases or name in self.cases]

    def in_turn(self, contenders, measure):
        """By contender, the median of each figure that `measure` returns. Each round runs every contender once."""
        runs = {name: [] for name in contenders if not self.contenders or name in self.contenders}
        for _ in range(self.rounds):
            for name, each in runs.items():
                each.append(measure(name))
                progress(name, each[-1])
        return {name: medians(each) for name, each in runs.items()}

    def repeated(self, name, measure):
        runs = []
        for _ in range(self.rounds):
            runs.append(measure())
            progress(name, runs[-1])
        return medians(runs)


def medians(runs):
    return {figure: median(run[figure] for run in runs) for figure in runs[0]}


def progress(name, figures):
    print(f"  {name}:", ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), file=sys.stderr, flush=True)


def ratio(results, name, other, figure, form="{:.2f}x"):
    """Blank if either was not measured."""
    return form.format(results[name][figure] / results[other][figure]) if {name, other} <= results.keys() else ""


def table(caption, heads, rows):
    """Columns with nothing in them are left out."""
    if not (rows := list(rows)):
        return
    columns = [(head, "---", *cells) for head, *cells in zip(heads, *rows, strict=True) if any(cells)]
    print(caption, "", *(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)), "", sep="\n", flush=True)

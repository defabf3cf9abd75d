"""What a benchmark reports, and how long it may take to find out."""

from statistics import median
from typing import NamedTuple

from msgspec import Struct


class Effort(NamedTuple):
    runs: int = 3  # behind each median
    seconds: float = 0.8  # of CPU time that a worker's run should take
    is_quick: bool = False  # Tiny inputs, which show only that the benchmark works.

    def size(self, full):
        return max(full // 50, 1) if self.is_quick else full


class Run(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float


class Rate(Struct):
    """One contender's medians over its runs."""

    work: str
    data: str
    contender: str
    per_second: float
    per_cpu_second: float
    accuracy: float | None = None

    @classmethod
    def of(cls, work, data, contender, runs, accuracy=None):
        per_second = median(run.events / run.seconds for run in runs)
        per_cpu_second = median(run.events / run.cpu_seconds for run in runs)
        return cls(work, data, contender, per_second, per_cpu_second, accuracy)


class Target(Struct):
    """A ratio from one run, beside what it should be."""

    work: str
    data: str
    against: str
    ratio: float
    goal: float
    at_most: bool = False

    @classmethod
    def of(cls, ours, theirs, goal):
        ratio = ours.per_cpu_second / theirs.per_cpu_second
        return cls(f"{ours.work}, {ours.contender}", ours.data, theirs.contender, ratio, goal)

    @property
    def met(self):
        return self.ratio <= self.goal if self.at_most else self.ratio >= self.goal


class Figure(Struct):
    """One cell of any other table. `table` says what is measured, and in which unit."""

    table: str
    row: str
    column: str
    value: float

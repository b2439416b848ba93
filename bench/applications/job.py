"""What bench/apps needs to know of a program."""

import math
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

INPUTS = Path(__file__).resolve().parent


class Answer(NamedTuple):
    """A result that must not depend on the contestant."""

    value: float
    relative_tolerance: float


class Outcome(NamedTuple):
    """One run's time for each of the job's rows, and its answers."""

    seconds: list[float]
    answers: dict[str, Answer]


@dataclass(frozen=True)
class Job(ABC):
    """One program at one size and number of ranks."""

    program: ClassVar[str]
    uses_windows: ClassVar[bool] = False
    ranks: int
    # With one rank on each.
    on_two_hosts: bool = field(default=False, kw_only=True)

    @property
    def name(self) -> str:
        return f"{self.program}-{'hosts' if self.on_two_hosts else self.ranks}"

    @property
    def rows(self) -> list[str]:
        return [self.name]

    @abstractmethod
    def prepare(self, directory: Path) -> list[str]:
        """Writes the inputs, and returns the command that each rank is to run in `directory`."""

    @abstractmethod
    def read(self, output: str, directory: Path) -> Outcome:
        """Raises ValueError if the run's results are missing or wrong."""


def numbers_in(text: str, pattern: str) -> list[float]:
    """The values of the pattern's one group, of which there is at least one."""
    found = re.findall(pattern, text, re.MULTILINE)
    if not found:
        raise ValueError(f"nothing in the output matches {pattern}")
    return [float(number) for number in found]


def check_agreement(job: Job, outcomes: dict[str, Outcome]) -> None:
    for what, ours in outcomes["rucx"].answers.items():
        values = {name: outcome.answers[what].value for name, outcome in outcomes.items()}
        if not all(math.isclose(value, ours.value, rel_tol=ours.relative_tolerance) for value in values.values()):
            sys.exit(f"{job.name}: the contestants disagree on the {what}: {values}")

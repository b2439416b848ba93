"""A Fortran program solves the heat equation, exchanging halos through OpenCoarrays. The time is that of one step."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .job import INPUTS, Job, Outcome, numbers_in


@dataclass(frozen=True)
class Coarray(Job):
    program = "coarray"
    uses_windows = True
    # Of each image's tile, in points.
    edge: int
    steps: int

    def prepare(self, directory: Path) -> list[str]:
        subprocess.run(["gfortran", "-O3", "-fcoarray=lib", INPUTS / "halo.f90", "-o", directory / "halo", "-lcaf_openmpi"], check=True)
        return [str(directory / "halo"), str(self.edge), str(self.steps)]

    def read(self, output: str, directory: Path) -> Outcome:
        # The program knows the exact answer, and fails if it misses it.
        (seconds,) = numbers_in(output, r"^seconds +(\S+)")
        return Outcome([seconds / self.steps], answers={})


JOBS = [Coarray(ranks=2, edge=128, steps=80000), Coarray(ranks=2, on_two_hosts=True, edge=128, steps=10000)]

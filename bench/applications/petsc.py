"""PETSc solves Poisson's equation by conjugate gradients. The time is that of one iteration."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from launch import ENV

from .job import INPUTS, Answer, Job, Outcome, numbers_in

LARGEST_RESIDUAL = 1e-7


@dataclass(frozen=True)
class Petsc(Job):
    program = "petsc"
    edge: int
    solves: int

    def prepare(self, directory: Path) -> list[str]:
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "petsc"], text=True).split()
        subprocess.run(["mpicc", "-O3", INPUTS / "poisson.c", "-o", directory / "poisson", *flags], env=ENV, check=True)
        return [str(directory / "poisson"), str(self.edge), str(self.solves)]

    def read(self, output: str, directory: Path) -> Outcome:
        seconds, iterations, residual, solution = numbers_in(output, r"^(?:seconds|iterations|residual|solution) (\S+)")
        if not residual < LARGEST_RESIDUAL:
            raise ValueError(f"the residual is {residual}")
        return Outcome([seconds / iterations], {"solution's norm": Answer(solution, 1e-9)})


JOBS = [Petsc(ranks=2, edge=32, solves=800), Petsc(ranks=8, edge=64, solves=40)]

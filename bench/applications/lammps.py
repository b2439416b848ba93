"""LAMMPS melts a Lennard-Jones cube. The time is that of one step."""

from dataclasses import dataclass
from pathlib import Path

from .job import INPUTS, Answer, Job, Outcome, numbers_in

# A sum taken in another order leads to another trajectory after some hundreds of steps, and then only the energy stays close.
EARLY_STEP = 200


@dataclass(frozen=True)
class Lammps(Job):
    program = "lammps"
    # In lattice cells, of four atoms each.
    edge: int
    steps: int

    def prepare(self, directory: Path) -> list[str]:
        variables = ["-var", "edge", str(self.edge), "-var", "steps", str(self.steps)]
        return ["lmp", "-in", str(INPUTS.parent / "melt.in"), "-log", "none", *variables]

    def read(self, output: str, directory: Path) -> Outcome:
        (seconds,) = numbers_in(output, r"^Loop time of (\S+)")
        (pressure,) = numbers_in(output, rf"^ *{EARLY_STEP} +\d+ +\S+ +\S+ +(\S+)")
        (energy,) = numbers_in(output, rf"^ *{self.steps} +\d+ +\S+ +(\S+)")
        return Outcome([seconds / self.steps], {"early pressure": Answer(pressure, 1e-5), "final energy": Answer(energy, 2e-2)})


JOBS = [Lammps(ranks=2, edge=3, steps=8000), Lammps(ranks=8, edge=4, steps=1500)]

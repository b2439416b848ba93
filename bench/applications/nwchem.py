"""NWChem finds the CCSD(T) energy of a water molecule, over Global Arrays. The time is that of the whole calculation."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from .job import INPUTS, Job, Outcome, numbers_in


@dataclass(frozen=True)
class Nwchem(Job):
    program = "nwchem"
    uses_windows = True

    def prepare(self, directory: Path) -> list[str]:
        # NWChem cuts long paths short.
        shutil.copyfile(INPUTS / "water.nw", directory / "water.nw")
        return ["nwchem.openmpi", "water.nw"]

    def read(self, output: str, directory: Path) -> Outcome:
        # The input checks the energy before it prints this.
        (seconds,) = numbers_in(output, r"^seconds (\S+)")
        return Outcome([seconds], answers={})


JOBS = [Nwchem(ranks=2), Nwchem(ranks=2, on_two_hosts=True)]

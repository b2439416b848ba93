"""GROMACS simulates a box of water. The time is that of one step."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from launch import ENV, output_of

from .job import INPUTS, Answer, Job, Outcome, numbers_in

# As in water.mdp.
STEP_NS = 2e-6
SECONDS_PER_DAY = 86400


@dataclass(frozen=True)
class Gromacs(Job):
    program = "gromacs"
    edge_nm: float
    # It must be under half of the edge.
    cutoff_nm: float
    steps: int

    def prepare(self, directory: Path) -> list[str]:
        def gmx(arguments: str) -> None:
            output_of("gmx", ["env", "-C", str(directory), "gmx", "-nobackup", *arguments.split()], ENV | {"OMP_NUM_THREADS": "1"})

        ranges = "".join(f"{name} = {self.cutoff_nm}\n" for name in ("rlist", "rcoulomb", "rvdw"))
        # The mesh keeps the ratio to the cut-off that GROMACS's defaults have, and so their accuracy.
        ranges += f"fourierspacing = {0.12 * self.cutoff_nm:.4f}\n"
        for name in ("relax.mdp", "water.mdp"):
            (directory / name).write_text((INPUTS / name).read_text(encoding="ascii") + ranges, encoding="ascii")
        shutil.copyfile(INPUTS / "water.top", directory / "water.top")
        gmx(f"solvate -cs spc216 -box {self.edge_nm} -p water.top -o filled.gro")
        gmx("grompp -f relax.mdp -c filled.gro -p water.top -o relax.tpr")
        gmx("mdrun -deffnm relax -nt 1 -reprod")
        gmx("grompp -f water.mdp -c relax.gro -p water.top -o water.tpr")
        # -reprod turns off the tuning that depends on timings, so that every contestant does the same work.
        return f"gmx_mpi -nobackup mdrun -s water.tpr -nsteps {self.steps} -ntomp 1 -pin off -reprod -noconfout".split()

    def read(self, output: str, directory: Path) -> Outcome:
        log = (directory / "md.log").read_text(encoding="utf-8")
        (ns_per_day,) = numbers_in(log, r"^Performance: +(\S+)")
        energy = numbers_in(log.partition("A V E R A G E S")[0], r"^ +Total Energy .*\n +(\S+)")[-1]
        return Outcome([SECONDS_PER_DAY * STEP_NS / ns_per_day], {"final energy": Answer(energy, 1e-4)})


JOBS = [Gromacs(ranks=2, edge_nm=1.3, cutoff_nm=0.55, steps=3000), Gromacs(ranks=8, edge_nm=2.2, cutoff_nm=0.9, steps=500)]

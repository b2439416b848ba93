"""Runs contestants in turns, and groups their batches by where the host had put the two cores."""

import statistics
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from launch import ENV, output_of, pml_options, spml_options

HERE = Path(__file__).resolve().parent
ENOUGH_BATCHES = 7
FLOOR = "floor"


def open_mpi_launchers(suite: str, run: str, with_rucx: bool) -> dict[str, list[str]]:
    """The launch command of each contestant inside one Open MPI install."""
    tcp = suite.endswith("tcp")
    ranks = ["-n", "8", "--oversubscribe", "--bind-to", "none"] if suite == "crowded" else ["-n", "2", "--bind-to", "core"]
    options = spml_options(tcp) if suite.startswith("shmem") else pml_options(tcp)
    return {name: [run, *ranks, *words] for name, words in options.items() if with_rucx or name != "rucx"}


def contestants(suite: str, source: str, prefixes: list[Path], scratch: Path, with_rucx: bool = True) -> dict[str, list[str]]:
    """Compiles `source` for each install, and returns the command with which each contestant runs it."""
    shmem = suite.startswith("shmem")
    found: dict[str, list[str]] = {}
    for prefix in [None, *prefixes]:
        tools = f"{prefix}/bin/" if prefix else ""
        is_open_mpi = not prefix or (prefix / "bin/ompi_info").exists()
        if shmem and not is_open_mpi:
            continue
        program = str(scratch / f"case-{len(found)}")
        rpath = [f"-Wl,-rpath,{prefix}/lib"] if prefix else []
        subprocess.run([tools + ("oshcc" if shmem else "mpicc"), "-O3", HERE / source, "-o", program, *rpath], env=ENV, check=True)
        if is_open_mpi:
            run = tools + ("oshrun" if shmem else "mpirun")
            for name, command in open_mpi_launchers(suite, run, with_rucx and not prefix).items():
                # Another install must not load this host's components.
                clean = ["env", "-uOMPI_MCA_mca_base_component_path", "-uPMIX_MCA_mca_base_component_path", f"HOME={scratch}"] if prefix else []
                found[f"{prefix.name}/{name}" if prefix else name] = [*clean, *command, program]
        elif prefix:
            ranks = ["-n", "8"] if suite == "crowded" else ["-n", "2", "-bind-to", "core"]
            remote = ["-genv", "MPIR_CVAR_NOLOCAL", "1", "-genv", "UCX_TLS", "tcp,self"] if suite == "tcp" else []
            found[prefix.name] = [tools + "mpiexec", "-iface", "lo", *ranks, *remote, program]
    return found


class Batch(NamedTuple):
    contestant: str
    case: str
    ns: float
    line: float


def measure(contestant: str, command: list[str], env: dict[str, str], lines: Path) -> list[Batch]:
    """One run's batches, less those during which the cores moved. A failed run ends the comparison."""
    lines.write_bytes(bytes(4096))
    batches = []
    for row in output_of(contestant, command, env).splitlines():
        if row.startswith("batch "):
            _, case, *figures = row.split()
            ns, before, after = map(float, figures)
            if max(before, after) <= 1.5 * min(before, after):
                batches.append(Batch(contestant, case, ns, before))
    return batches


def placements(batches: list[Batch], case: str, names: set[str]) -> list[list[Batch]]:
    """One case's batches grouped by core placement; only groups with enough of every contestant in `names`."""

    def thinnest(group: list[Batch]) -> int:
        counts = Counter(batch.contestant for batch in group)
        return min(counts[name] for name in names)

    batches = [batch for batch in batches if batch.case == case]
    found = []
    while batches:
        best = max(([b for b in batches if low.line <= b.line <= 1.7 * low.line] for low in batches), key=thinnest)
        if thinnest(best) < ENOUGH_BATCHES:
            break
        found.append(best)
        low, high = min(b.line for b in best), max(b.line for b in best)
        batches = [b for b in batches if not low / 1.5 <= b.line <= high * 1.5]
    return found


def run_in_turns(field: dict[str, list[str]], cases: list[str], rounds: int, env: dict[str, str], lines: Path) -> list[Batch]:
    batches: list[Batch] = []
    for done in range(3 * rounds):
        # The extra rounds are for cases whose contestants have not yet met at one placement.
        due = [case for case in cases if done < rounds or not placements(batches, case, set(field) - {FLOOR})]
        if not due:
            break
        for name, command in field.items():
            batches += measure(name, [*command, *due], env, lines)
    return batches


class Result(NamedTuple):
    """One case at one placement."""

    medians: dict[str, float]
    line: float

    def speedup(self) -> float:
        """Over the best peer; 0 without one, or without rucx."""
        best_peer = min((ns for name, ns in self.medians.items() if name not in ("rucx", FLOOR)), default=0.0)
        return best_peer / self.medians["rucx"] if "rucx" in self.medians else 0.0

    def row(self, case: str, names: list[str]) -> str:
        cells = "".join(f"{self.medians[name]:{width(name)}.1f}" if name in self.medians else f"{'-':>{width(name)}}" for name in names)
        return f"{case:18}{cells}{self.line:7.0f}{self.speedup():10.2f}"


def width(name: str) -> int:
    return max(12, len(name) + 2)


def heading(names: list[str]) -> str:
    return f"{'ns/op, median':18}" + "".join(f"{name:>{width(name)}}" for name in names) + f"{'line':>7}{'speed-up':>10}"


def results(batches: list[Batch], case: str, names: list[str]) -> list[Result]:
    """The nearest placement first."""
    found = []
    for group in placements(batches, case, set(names) - {FLOOR}):
        seen = {batch.contestant for batch in group}
        medians = {name: statistics.median(b.ns for b in group if b.contestant == name) for name in seen}
        found.append(Result(medians, statistics.median(b.line for b in group)))
    return sorted(found, key=lambda result: result.line)

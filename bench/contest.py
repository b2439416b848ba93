"""Runs contestants in turns, and groups their batches by where the hypervisor had put the two cores."""

import os
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple, TypeVar

from launch import ENV, RunFailed, mca, output_of, pml_options, spml_options

HERE = Path(__file__).resolve().parent
ENOUGH_BATCHES = 7
FLOOR = "floor"
BEFORE = "before"

Contestant = TypeVar("Contestant")
Figures = dict[str, float]


def compiled(name: str, scratch: str | Path) -> str:
    """NAME.c as a program for the Open MPI on PATH."""
    subprocess.run(["mpicc", "-O3", HERE / f"{name}.c", "-o", f"{scratch}/{name}"], env=ENV, check=True)
    return f"{scratch}/{name}"


def figure_in(output: str) -> float:
    (figure,) = (float(row.split()[1]) for row in output.splitlines() if row.startswith("figure "))
    return figure


def play_rounds(field: Collection[Contestant], rounds: int, run: Callable[[Contestant], Figures]) -> list[dict[Contestant, Figures]]:
    """Each contestant runs once in each round, so that a drift of the machine reaches all alike."""
    return [{contestant: run(contestant) for contestant in field} for _ in range(rounds)]


def medians_of(figure: str, rounds: list[dict[Contestant, Figures]]) -> dict[Contestant, float]:
    return {contestant: statistics.median(each[contestant][figure] for each in rounds) for contestant in rounds[0]}


def ranks_of(suite: str) -> int:
    cores = len(os.sched_getaffinity(0))
    return 4 * cores if suite == "crowded" else cores if suite.startswith("coll") else 2


def open_mpi_options(suite: str, tools: str) -> dict[str, list[str]]:
    """The options of each contestant inside one Open MPI install."""
    tcp = suite.endswith("tcp")
    options = spml_options(tcp) if suite.startswith("shmem") else pml_options(tcp)
    if suite.startswith("windows"):
        # Debian's configuration shuts out osc/ucx and osc/pt2pt, and osc/sm would bypass TCP.
        options["ob1"] += mca(osc="^ucx,sm" if tcp else "^ucx")
        options["ucx"] += mca(osc="ucx")
    if suite.startswith(("coll", "crowded")):
        listing = output_of("ompi_info", [tools + "ompi_info"], ENV)
        if "coll: ucc" in listing:
            options["ucc"] = options["ucx"] + mca(coll_ucc_enable="1", coll_ucc_priority="100")
        if "coll: sm" in listing and not tcp:
            options["sm"] = options["ob1"] + mca(coll_sm_priority="90")
    return options


def contestants(suite: str, source: str, prefixes: list[Path], scratch: Path, with_rucx: bool = True) -> dict[str, list[str]]:
    """Compiles `source` for each install, and returns the command with which each contestant runs it."""
    shmem, ranks = suite.startswith("shmem"), ["-n", str(ranks_of(suite))]
    found: dict[str, list[str]] = {}
    for prefix in [None, *prefixes]:
        tools = f"{prefix}/bin/" if prefix else ""
        is_open_mpi = not prefix or (prefix / "bin/ompi_info").exists()
        if not is_open_mpi and (shmem or suite.endswith("tcp")):
            continue
        program = str(scratch / f"case-{len(found)}")
        rpath = [f"-Wl,-rpath,{prefix}/lib"] if prefix else []
        root = [] if is_open_mpi else ["env", f"I_MPI_ROOT={prefix}"]
        subprocess.run([*root, tools + ("oshcc" if shmem else "mpicc"), "-O3", HERE / source, "-o", program, *rpath], env=ENV, check=True)
        if prefix and not is_open_mpi:
            placing = ["-genv", "I_MPI_WAIT_MODE", "1"] if suite == "crowded" else ["-bind-to", "core"]
            found[prefix.name] = [*root, tools + "mpiexec", "-iface", "lo", *ranks, *placing, program]
            continue
        placing = ["--oversubscribe", "--bind-to", "none"] if suite == "crowded" else ["--bind-to", "core"]
        # Another install must not load this one's components.
        clean = ["env", "-uOMPI_MCA_opal_mca_base_component_path", f"HOME={scratch}"] if prefix else []
        for name, options in open_mpi_options(suite, tools).items():
            if name != "rucx" or (with_rucx and not prefix):
                launcher = [*clean, tools + ("oshrun" if shmem else "mpirun"), *ranks, *placing, *options]
                found[f"{prefix.name}/{name}" if prefix else name] = [*launcher, program]
    return found


def other_build(components: Path, command: list[str]) -> list[str]:
    """rucx's `command`, with the components of another build."""
    return ["env", f"OMPI_MCA_opal_mca_base_component_path=SYSTEM_DEFAULT:{components.resolve()}", *command]


class Batch(NamedTuple):
    contestant: str
    case: str
    ns: float
    line: float


def batches_in(contestant: str, output: str) -> list[Batch]:
    """One run's batches, less those during which the cores moved."""
    batches = []
    for row in output.splitlines():
        if row.startswith("batch "):
            _, case, *figures = row.split()
            ns, before, after = map(float, figures)
            if max(before, after) <= 1.5 * min(before, after):
                batches.append(Batch(contestant, case, ns, before))
    return batches


def measure(contestant: str, command: list[str], env: dict[str, str], lines: Path) -> list[Batch]:
    lines.write_bytes(bytes(4096))
    return batches_in(contestant, output_of(contestant, command, env))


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
    """A peer that fails is named and leaves `field`."""
    batches: list[Batch] = []
    for done in range(3 * rounds):
        # The extra rounds are for cases whose contestants have not yet met at one placement.
        due = [case for case in cases if done < rounds or not placements(batches, case, set(field) - {FLOOR})]
        if not due:
            break
        for name, command in list(field.items()):
            try:
                batches += measure(name, [*command, *due], env, lines)
            except RunFailed as failure:
                if name == "rucx":
                    raise
                print(failure, file=sys.stderr)
                batches += batches_in(name, failure.output)
                del field[name]
    return batches


class Result(NamedTuple):
    """One case at one placement."""

    medians: dict[str, float]
    line: float

    def speedup(self) -> float:
        """Over the best peer; 0 without one, or without rucx."""
        best_peer = min((ns for name, ns in self.medians.items() if name not in ("rucx", BEFORE, FLOOR)), default=0.0)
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


def summarise(against: str, speedups: dict[str, list[float]]) -> tuple[float, float]:
    """Prints and returns the geometric mean of the cases, and the worst."""
    mean = statistics.geometric_mean(map(statistics.geometric_mean, speedups.values()))
    worst, case = min((min(figures), case) for case, figures in speedups.items())
    print(f"against {against}: geometric mean {mean:.2f}, worst {worst:.2f} ({case})")
    return mean, worst

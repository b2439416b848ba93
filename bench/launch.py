"""How the benchmarks start each contestant."""

import os
import re
import subprocess
from pathlib import Path

SETTINGS = (Path(__file__).resolve().parent.parent / "scripts/lib/launch.env").read_text(encoding="ascii")
ENV = (
    os.environ
    | dict(re.findall(r"(?m)^(\w+)=(.*)", SETTINGS))
    | {
        "OMPI_CC": "gcc",
        "OSHMEM_CC": "gcc",
        "MPICH_CC": "gcc",
        "I_MPI_FABRICS": "shm",
    }
)
TIME_LIMIT = 120


def mca(**values: str) -> list[str]:
    return [word for name, value in values.items() for word in ("--mca", name, value)]


UCX_OVER_TCP = ["-x", "UCX_TLS=tcp,self"]
OURS_OVER_TCP = mca(pml_rucx_tls="tcp,self")


def pml_options(tcp: bool) -> dict[str, list[str]]:
    """mpirun's options for each contestant."""
    return {
        "ob1": mca(pml="ob1", btl="self,tcp" if tcp else "self,vader"),
        "ucx": mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any") + (UCX_OVER_TCP if tcp else []),
        "rucx": mca(pml="rucx") + (OURS_OVER_TCP if tcp else []),
    }


def window_options(two_hosts: bool) -> dict[str, list[str]]:
    """mpirun's options for each way to run a program with windows. A peer's name is its PML, and then its choice of osc."""
    ob1, ucx, _ = pml_options(tcp=two_hosts).values()
    # osc/sm serves only allocated windows on one host, so it needs another beside it.
    on_one_host = {"ob1+sm": ob1 + mca(osc="sm,pt2pt"), "ucx+sm": ucx + mca(osc="sm,ucx")}
    return {
        "ob1": ob1,
        "ob1+pt2pt": ob1 + mca(osc="pt2pt"),
        "ucx+ucx": ucx + mca(osc="ucx"),
        **({"ucx+pt2pt": ucx + mca(osc="pt2pt")} if two_hosts else on_one_host),
        "rucx": mca(pml="rucx") + (mca(pml_rucx_devices="rail*") if two_hosts else []),
    }


def spml_options(tcp: bool) -> dict[str, list[str]]:
    """oshrun's options for each contestant."""
    return {
        # With its memory hooks on, spml/ucx in Open MPI 4.1.4 crashes at exit.
        "ucx": mca(spml="ucx", opal_common_ucx_opal_mem_hooks="0") + (UCX_OVER_TCP if tcp else []),
        "rucx": mca(spml="rucx", pml="rucx") + (OURS_OVER_TCP if tcp else []),
    }


class RunFailed(SystemExit):
    """Ends the benchmark with its message, unless it is caught."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def output_of(contestant: str, command: list[str], env: dict[str, str], seconds: int = TIME_LIMIT) -> str:
    """One run's standard output, under a time limit."""
    done = subprocess.run(["timeout", "-k", "5", str(seconds), *command], env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RunFailed(f"{' '.join(command)}\n{done.stderr[-800:]}\n{contestant} failed with status {done.returncode}", done.stdout)
    return done.stdout

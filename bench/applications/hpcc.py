"""The four kernels of HPC Challenge that span all ranks. The time is that of one run of a kernel."""

from dataclasses import dataclass
from math import log2
from pathlib import Path
from statistics import median

from .job import INPUTS, Job, Outcome, numbers_in

# HPL and PTRANS are brief, so the input lists their order this many times. RandomAccess and FFT cannot be repeated.
REPEATS = 9
# hpcc runs each PTRANS this often, and prints the lowest rate so far. Only the first is therefore that of one run.
PTRANS_RUNS = 5
# With one row HPL would exchange no pivots, which every large job does.
GRID_ROWS = 2
LARGEST_FFT_ERROR = 1e-12


@dataclass(frozen=True)
class Hpcc(Job):
    program = "hpcc"
    # hpcc sizes the other kernels by the largest order of HPL, which is listed for that alone.
    largest_order: int
    hpl_order: int

    @property
    def ptrans_order(self) -> int:
        """hpcc's own choice. It drops smaller ones from the input."""
        return self.largest_order // 2

    @property
    def rows(self) -> list[str]:
        return [f"{self.name}-{kernel}" for kernel in ("randomaccess", "ptrans", "fft", "hpl")]

    def prepare(self, directory: Path) -> list[str]:
        template = (INPUTS / "hpccinf.txt").read_text(encoding="ascii")
        settings = template.format(
            hpl_count=1 + REPEATS,
            hpl_orders=str(self.largest_order) + REPEATS * f" {self.hpl_order}",
            grid_rows=GRID_ROWS,
            grid_columns=self.ranks // GRID_ROWS,
            ptrans_count=REPEATS,
            ptrans_orders=REPEATS * f"{self.ptrans_order} ",
        )
        (directory / "hpccinf.txt").write_text(settings, encoding="ascii")
        return ["hpcc"]

    def read(self, output: str, directory: Path) -> Outcome:
        path = directory / "hpccoutf.txt"
        results = path.read_text(encoding="ascii")
        # The next run would append to it.
        path.unlink()

        def summary(name: str) -> float:
            (value,) = numbers_in(results, rf"^{name}=(\S+)")
            return value

        # Success allows RandomAccess to lose 1% of its updates. With 8 ranks it loses a few, also with ob1.
        if summary("Success") != 1 or "FAILED" in results:
            raise ValueError("hpcc's checks of its answers failed")
        if not summary("MPIFFT_maxErr") < LARGEST_FFT_ERROR:
            raise ValueError(f"the FFT's error is {summary('MPIFFT_maxErr')}")
        # hpcc prints most times to a hundredth of a second, so they come from its rates and its counts of the work.
        ptrans_rate = median(numbers_in(results, rf"^WALL +{self.ptrans_order} .* PASSED +(\S+)")[::PTRANS_RUNS])
        hpl_rate = median(numbers_in(results, rf"^W[RC]\w+ +{self.hpl_order} .* (\S+)$"))
        points = summary("MPIFFT_N")
        seconds = [
            summary("MPIRandomAccess_time"),
            8 * self.ptrans_order**2 / (1e9 * ptrans_rate),
            5 * points * log2(points) / (1e9 * summary("MPIFFT_Gflops")),
            (2 / 3 * self.hpl_order**3 + 3 / 2 * self.hpl_order**2) / (1e9 * hpl_rate),
        ]
        return Outcome(seconds, answers={})


JOBS = [Hpcc(ranks=2, largest_order=800, hpl_order=96), Hpcc(ranks=8, largest_order=400, hpl_order=256)]

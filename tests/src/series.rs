//! What differs between the series of Open MPI.

use crate::open_mpi;

#[derive(Debug)]
pub struct Series {
    /// The first two numbers of its versions.
    pub name: &'static str,
    /// Its launcher is ORTE's, which names a job after its own process id and has `ompi-server`.
    pub has_orte: bool,
    /// The launcher's options that keep the other ranks running when one dies.
    pub recovery_options: &'static [&'static str],
    /// Spawn, connect and accept work between hosts. Where they do not, that is so with any PML.
    pub connects_across_hosts: bool,
    /// `MPI_Pack` does not round a stride between complex numbers down to their size.
    pub packs_strided_complex_numbers: bool,
    /// It has osc/pt2pt, and in exchange an osc/rdma that cannot use btl/tcp.
    pub has_osc_pt2pt: bool,
    /// It finds GPU memory, by the components of its accelerator framework.
    pub has_accelerators: bool,
    /// It has MPI 4's sessions and partitions, fault tolerance and OpenSHMEM 1.5.
    pub has_mpi_4: bool,
}

const V4_1: Series = Series {
    name: "4.1",
    has_orte: true,
    recovery_options: &["--mca", "orte_enable_recovery", "1"],
    connects_across_hosts: true,
    packs_strided_complex_numbers: true,
    has_osc_pt2pt: true,
    has_accelerators: false,
    has_mpi_4: false,
};

const V5_0: Series = Series {
    name: "5.0",
    has_orte: false,
    recovery_options: &["--runtime-options", "recoverable"],
    connects_across_hosts: false,
    packs_strided_complex_numbers: false,
    has_osc_pt2pt: false,
    has_accelerators: true,
    has_mpi_4: true,
};

impl Series {
    pub fn on_path() -> Self {
        let version = open_mpi::version();
        let is_it = |series: &Self| version.split('.').take(2).eq(series.name.split('.'));
        let found = [V4_1, V5_0].into_iter().find(is_it);
        found
            .unwrap_or_else(|| panic!("the tests do not know Open MPI {version}, which is on PATH"))
    }
}

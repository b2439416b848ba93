//! What differs between the series of Open MPI.

/// The releases with the same first two numbers, within which components are compatible.
#[derive(Clone, Copy)]
pub struct Series {
    pub name: &'static str,
    pub runtime: Runtime,
    /// Whether the launcher also gives Open MPI's component path to PMIx.
    pub shares_path_with_pmix: bool,
}

/// What `mpirun` is made of. Each is told in its own way which variables the ranks need.
#[derive(Clone, Copy)]
pub enum Runtime {
    Orte,
    Prrte,
}

const V4_1: Series = Series {
    name: "4.1",
    runtime: Runtime::Orte,
    shares_path_with_pmix: false,
};

const V5_0: Series = Series {
    name: "5.0",
    runtime: Runtime::Prrte,
    shares_path_with_pmix: true,
};

impl Series {
    /// `None` if rucx does not support this version.
    pub fn of(version: &str) -> Option<Self> {
        let is_it = |series: &Self| version.split('.').take(2).eq(series.name.split('.'));
        [V4_1, V5_0].into_iter().find(is_it)
    }
}

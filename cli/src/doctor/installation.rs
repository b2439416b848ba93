//! Whether the Open MPI on `PATH` can use this installation of rucx.

use super::report::Report;
use crate::error::Error;
use crate::install::{self, Installation};

const OPEN_MPI: &str = "Open MPI";
const COMPONENTS: &str = "components";

/// Returns the installation if jobs are worth trying.
pub fn check(report: &mut Report) -> Option<Installation> {
    let found = Installation::on_path().and_then(|installation| {
        let of_tools = installation.open_mpi.version_of_tools()?;
        Ok((installation, of_tools))
    });
    let (installation, of_tools) = found.map_err(|error| report.error(OPEN_MPI, &error)).ok()?;
    let version = &installation.open_mpi.version;
    if of_tools != *version {
        report.broken(
            OPEN_MPI,
            format!(
                "PATH mixes two installations: mpirun is {version} and ompi_info is {of_tools}"
            ),
            "put the bin directory of one Open MPI first on PATH",
        );
        return None;
    }
    report.ok(OPEN_MPI, version);

    match check_components(&installation) {
        Ok(()) => report.ok(COMPONENTS, installation.components.display()),
        Err(error) => {
            report.error(COMPONENTS, &error);
            return None;
        }
    }
    Some(installation)
}

fn check_components(installation: &Installation) -> Result<(), Error> {
    install::check_complete(&installation.components)?;
    installation.pml_listing().map(drop)
}

//! The Open MPI on `PATH`.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::LazyLock;

use crate::machine::output_of;
use crate::stage;

/// The PML that `MPITEST_PML` puts in place of rucx. The SPML is then ucx.
pub fn substitute_pml() -> Option<String> {
    env::var("MPITEST_PML").ok()
}

pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let banner = ask("version");
        let (_, rest) = banner.split_once("Open MPI ").expect("mpicc is Open MPI's");
        rest.split(' ').next().unwrap().into()
    });
    &VERSION
}

/// What `mpicc --showme:QUESTION` says.
pub fn ask(question: &str) -> String {
    output_of(Command::new("mpicc").arg(format!("--showme:{question}")))
}

/// A file name that differs between installations.
pub fn identity() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ask("libdirs").hash(&mut hasher);
        format!("openmpi-{}-{:08x}", version(), hasher.finish() as u32)
    });
    &NAME
}

/// One a line.
pub fn header_directories() -> &'static str {
    static LISTING: LazyLock<String> = LazyLock::new(|| {
        output_of(&mut Command::new(
            stage::workspace().join("scripts/ompi-headers"),
        ))
    });
    &LISTING
}

/// `mpicc` or `oshcc`. conda-forge's name a compiler that need not be installed.
pub fn compiler(wrapper: &str) -> Command {
    static IS_MISSING: LazyLock<bool> = LazyLock::new(|| {
        let named = ask("command");
        let mut named = Command::new(named.split(' ').next().unwrap());
        named.arg("--version").output().is_err()
    });
    let mut command = Command::new(wrapper);
    if *IS_MISSING {
        command.envs([("OMPI_CC", "gcc"), ("OSHMEM_CC", "gcc")]);
    }
    command
}

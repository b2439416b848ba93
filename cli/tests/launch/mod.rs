//! `rucx run` over a mock launcher, and over the real one with a mock of another host.

use std::process::Command;
use std::{env, fs};

use crate::common::{Install, MOCKS};

/// Runs the script that [`reporting`] writes.
pub const ONE_RANK: &str = "--host 127.0.0.2:2 -n 1 sh report";

pub fn with_mock(install: &Install, variables: &[(&str, &str)], args: &str) -> Command {
    let mock = [("PATH", MOCKS), ("OMPI_MCA_mca_base_component_path", "")];
    let mut command = install.command(&[&mock, variables].concat(), &install.rucx);
    command.arg("run").args(args.split(' '));
    command
}

/// A job whose ranks, like those on another host, inherit nothing from this one. The script `report`
/// prints `words` as its shell expands them.
pub fn reporting(
    install: &Install,
    words: &str,
    variables: &[(&str, &str)],
    args: &str,
) -> Command {
    fs::write(
        install.home.path().join("report"),
        format!("echo \"{words}\""),
    )
    .unwrap();
    let rig = [
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_plm_rsh_agent", "remote-shell"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        (
            "PATH",
            &format!("{MOCKS}/remote:{}", env::var("PATH").unwrap()),
        ),
    ];
    let mut command = install.command(&[&rig, variables].concat(), &install.rucx);
    command.arg("run").args(args.split(' '));
    command
}

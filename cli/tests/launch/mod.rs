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
    // `rucx run` would forward UCX's variables, and the tests choose which there are to forward.
    let lines = include_str!("../../../scripts/lib/launch.env").lines();
    let lines = lines.filter(|line| !line.starts_with('#') && !line.starts_with("UCX_"));
    let settings: Vec<_> = lines.filter_map(|line| line.split_once('=')).collect();
    let rig = [
        ("OMPI_MCA_plm_rsh_agent", "remote-shell"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        (
            "PATH",
            &format!("{MOCKS}/remote:{}", env::var("PATH").unwrap()),
        ),
    ];
    let mut command = install.command(&[&settings, &rig[..], variables].concat(), &install.rucx);
    command.arg("run").args(args.split(' '));
    command
}

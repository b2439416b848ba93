//! The user's line, and the launcher's command for each contender.
//!
//! rucx's is prepared here once, as `rucx run` would prepare it. Through that command, each of
//! rucx's times would include its questions to Open MPI.

use std::ffi::OsString;
use std::process::Command;

use crate::command_line::CommandLine;
use crate::error::Error;
use crate::launch::Launch;
use crate::translate::peers::Stock;
use crate::{forward, open_mpi, translate};

pub const RUCX: &str = "rucx";

/// Settings that keep some contenders, and not the others, off links or devices.
const ONE_SIDED: [(&str, &str); 8] = [
    ("OMPI_MCA_btl", "ob1"),
    ("OMPI_MCA_btl_tcp_if_include", "ob1 and rucx"),
    ("UCX_TLS", "ucx and rucx"),
    ("UCX_NET_DEVICES", "ucx and rucx"),
    ("RUCX_TLS", RUCX),
    ("RUCX_DEVICES", RUCX),
    ("OMPI_MCA_pml_rucx_tls", RUCX),
    ("OMPI_MCA_pml_rucx_devices", RUCX),
];

pub struct Job {
    launch: Launch,
    stock: Stock,
    line: CommandLine,
}

impl Job {
    /// `launcher` is the word that stood before the line, if any.
    pub fn new(
        launcher: Option<&OsString>,
        mut line: CommandLine,
        shmem: bool,
    ) -> Result<Self, Error> {
        let launch = Launch::of(launcher, &mut line, shmem)?;
        let stock = Stock::of(&launch.ompi, launch.shmem)?;
        Ok(Self {
            launch,
            stock,
            line,
        })
    }

    pub fn peers(&self) -> &'static [&'static str] {
        match self.launch.shmem {
            true => &["ucx"],
            false => &["ob1", "ucx"],
        }
    }

    /// The component that this peer needs and Open MPI lacks, if any.
    pub fn lacks(&self, peer: &str) -> Option<String> {
        self.stock.lacks(peer)
    }

    /// A sentence on the settings that may make the contest uneven.
    pub fn one_sided_settings(&mut self) -> Option<String> {
        let described = ONE_SIDED.into_iter().filter_map(|(variable, bound)| {
            let value = translate::given(&mut self.line, variable)?;
            let name = variable.trim_start_matches(open_mpi::MCA_PREFIX);
            // An OpenSHMEM job has no ob1, so what binds ucx binds everybody.
            let is_even = self.launch.shmem && (bound == "ob1" || bound.starts_with("ucx"));
            (!is_even).then(|| format!("{name}={value} binds only {bound}"))
        });
        let described = Vec::from_iter(described).join("; ");
        (!described.is_empty()).then(|| described + ".")
    }

    pub fn with_rucx(&self) -> Result<Command, Error> {
        let mut line = self.line.clone();
        translate::overrule(&mut line, RUCX);
        self.launch.with_rucx(line, None)
    }

    pub fn with_peer(&self, peer: &str) -> Result<Command, Error> {
        let (ompi, mut line) = (&self.launch.ompi, self.line.clone());
        let mut command = Command::new(&ompi.launcher);
        self.stock.select(ompi, &mut line, peer);
        // Other hosts get rucx's settings, so they get ucx's too.
        let names = self.launch.forwarded(|name| name.starts_with("UCX_"));
        forward::to_ranks(ompi, &mut line, &mut command, &names, &[])?;
        command.args(line.into_args());
        Ok(command)
    }
}

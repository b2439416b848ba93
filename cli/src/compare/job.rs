//! The user's line, and the launcher's command for each contender.
//!
//! rucx's is prepared here once, as `rucx run` would prepare it. Through that command, each of
//! rucx's times would include its questions to Open MPI.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use rucx_params::PARAMS;

use crate::command_line::{CommandLine, Launcher};
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, OpenMpi};
use crate::translate::peers::Stock;
use crate::{detect, forward, install, preload, search_path, translate};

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
    ompi: OpenMpi,
    stock: Stock,
    line: CommandLine,
    shmem: bool,
}

impl Job {
    /// `launcher` is the word that stood before the line, if any.
    pub fn new(
        launcher: Option<&OsString>,
        mut line: CommandLine,
        shmem: bool,
    ) -> Result<Self, Error> {
        let shmem = line.remove_flag("shmem")
            || shmem
            || launcher.and_then(|word| Launcher::named(word)) == Some(Launcher::OpenShmem)
            || translate::names_spml(&mut line)
            || detect::is_openshmem(&line);
        let usual = OsString::from(if shmem { OSHRUN } else { MPIRUN });
        let ompi = OpenMpi::of(launcher.unwrap_or(&usual))?;
        Ok(Self {
            stock: Stock::of(&ompi, shmem)?,
            ompi,
            line,
            shmem,
        })
    }

    pub fn peers(&self) -> &'static [&'static str] {
        match self.shmem {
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
            let is_even = self.shmem && (bound == "ob1" || bound.starts_with("ucx"));
            (!is_even).then(|| format!("{name}={value} binds only {bound}"))
        });
        let described = Vec::from_iter(described).join("; ");
        (!described.is_empty()).then(|| described + ".")
    }

    pub fn with_rucx(&self) -> Result<Command, Error> {
        let (ompi, mut line) = (&self.ompi, self.line.clone());
        let ours = install::components(ompi.series)?;
        let existing = match line.remove_mca(COMPONENT_PATH) {
            Some(typed) => typed,
            None => ompi.configured(COMPONENT_PATH)?.unwrap_or_default(),
        };
        let mut command = Command::new(&ompi.launcher);
        let path = search_path::including(&ours, &existing)?;
        command.env(open_mpi::variable(COMPONENT_PATH), path);
        command.envs(search_path::for_pmix(ompi.series));
        translate::overrule(&mut line, RUCX);
        translate::for_rucx(ompi, &mut line, &mut command, self.shmem);
        let additions = match self.shmem {
            true => preload::additions(&ours)?,
            false => Vec::new(),
        };
        let names = self.forwarded(|name| {
            name.starts_with("RUCX_") || PARAMS.iter().any(|it| it.ucx_variable() == Some(name))
        });
        forward::to_ranks(ompi, &mut line, &mut command, &names, &additions)?;
        command.args(line.into_args());
        Ok(command)
    }

    pub fn with_peer(&self, peer: &str) -> Result<Command, Error> {
        let (ompi, mut line) = (&self.ompi, self.line.clone());
        let mut command = Command::new(&ompi.launcher);
        self.stock.select(ompi, &mut line, peer);
        // Other hosts get rucx's settings, so they get ucx's too.
        let names = self.forwarded(|name| name.starts_with("UCX_"));
        forward::to_ranks(ompi, &mut line, &mut command, &names, &[])?;
        command.args(line.into_args());
        Ok(command)
    }

    /// The names of our own variables that a contender or OpenSHMEM reads.
    fn forwarded(&self, is_read: impl Fn(&str) -> bool) -> Vec<String> {
        let is_openshmems = |name: &str| name.starts_with("SHMEM_") || name.starts_with("SMA_");
        let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = names.filter(|name| is_read(name) || self.shmem && is_openshmems(name));
        names.collect()
    }
}

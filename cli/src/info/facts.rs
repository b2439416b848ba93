//! What `rucx info` finds out.

use rucx::Link;
use rucx::raw::{Choice, Survey, rehearse};

use crate::error::Error;
use crate::install::Installation;
use crate::parameters::{InForce, Setting};

pub(super) struct Facts {
    pub host: Host,
    /// The error says why MPI jobs cannot use rucx. The engine alone still works.
    pub installation: Result<Installation, Error>,
    pub ranks: usize,
    pub links: Vec<(Link, Survey)>,
    /// Of shared memory, if it was timed.
    pub choices: Option<Vec<Choice>>,
    pub settings: Vec<Setting>,
}

impl Facts {
    /// `ranks` is the number on this host, and at least 1.
    pub fn gather(ranks: usize, is_timed: bool) -> Result<Self, Error> {
        let installation = Installation::on_path();
        let parameters = InForce::read(installation.as_ref().ok())?;
        for warning in &parameters.warnings {
            eprintln!("rucx: {warning}");
        }
        let mut links = Vec::new();
        for &link in Link::ALL {
            links.push((link, Survey::of(link, &parameters.config, ranks - 1)?));
        }
        let has_shm =
            (links.iter()).any(|(link, survey)| *link == Link::Shm && survey.absence.is_none());
        let choices = (is_timed && has_shm).then(|| rehearse(&parameters.config, ranks - 1));
        Ok(Self {
            choices: choices.transpose()?,
            host: Host::own(),
            installation,
            ranks,
            links,
            settings: parameters.settings,
        })
    }
}

pub(super) struct Host {
    pub name: String,
    pub kernel: String,
    pub machine: String,
}

impl Host {
    fn own() -> Self {
        let names = rustix::system::uname();
        let [name, kernel, machine] = [names.nodename(), names.release(), names.machine()]
            .map(|text| text.to_string_lossy().into_owned());
        Self {
            name,
            kernel,
            machine,
        }
    }
}

/// The names of the capabilities that a link has.
pub(super) fn capabilities(link: Link) -> Vec<&'static str> {
    let has = link.capabilities();
    let all = [
        ("between_hosts", has.between_hosts),
        ("several_lanes", has.several_lanes),
        ("builtin_keepalive", has.builtin_keepalive),
        ("single_copy", has.single_copy),
        ("direct_access", has.direct_access),
        ("rdma", has.rdma),
    ];
    let present = all.into_iter().filter(|&(_, has)| has);
    present.map(|(name, _)| name).collect()
}

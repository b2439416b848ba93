//! `rucx info`.

mod json;
mod text;

use rucx::Link;
use rucx::raw::Survey;

use crate::error::Error;
use crate::install::Installation;
use crate::output;
use crate::parameters::{InForce, Setting};

struct Facts {
    host: Host,
    /// The error says why MPI jobs cannot use rucx. The engine alone still works.
    installation: Result<Installation, Error>,
    ranks: usize,
    links: Vec<(Link, Survey)>,
    settings: Vec<Setting>,
}

struct Host {
    name: String,
    kernel: String,
    machine: String,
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
fn capabilities(link: Link) -> Vec<&'static str> {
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

/// `ranks` is the number on this host, and at least 1.
pub fn print(ranks: usize, as_json: bool) -> Result<(), Error> {
    let installation = Installation::on_path();
    let parameters = InForce::read(installation.as_ref().ok())?;
    for warning in &parameters.warnings {
        eprintln!("rucx: {warning}");
    }
    let mut links = Vec::new();
    for &link in Link::ALL {
        links.push((link, Survey::of(link, &parameters.config, ranks - 1)?));
    }
    let facts = Facts {
        host: Host::own(),
        installation,
        ranks,
        links,
        settings: parameters.settings,
    };
    output::print(match as_json {
        true => json::render(&facts),
        false => text::render(&facts),
    })
}

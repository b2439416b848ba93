//! Whether rucx serves a job. Where the job could run on another PML, rucx steps aside; where it has
//! been given no other, rucx says what it lacks.

use rucx::Link;
use rucx::raw::{DeviceKind, Survey, Threading};
use rucx_ompi::{component, launcher, process};
use rucx_params::Config;
use rucx_runtime::{Attachment, Client};

use crate::faults;

/// The PMLs that carry nothing themselves, and only watch another.
const WRAPPERS: [&str; 2] = ["monitoring", "v"];
/// pml/monitoring wins a tie with 0, and then has nothing to wrap.
const LEAST_PRIORITY: i32 = 1;
const PRIORITY_OF_OB1: i32 = 20;
const CLIENT: Client = Client {
    is_pml: true,
    on_peer_lost: Some(faults::on_peer_lost),
};

/// Whether the job has named rucx. Open MPI gives no chance to those that follow it in a list.
pub fn is_named() -> bool {
    // SAFETY: Open MPI registers a framework's list as a string.
    let list = unsafe { component::ompi_parameter("pml") }.unwrap_or_default();
    let mut carriers = (list.split(',').map(str::trim))
        .filter(|name| !name.is_empty() && !WRAPPERS.contains(name));
    carriers.next() == Some("rucx")
}

pub fn priority(config: &Config) -> i32 {
    config.priority.max(LEAST_PRIORITY)
}

/// Why this rank could not reach all the others of its job, if so.
fn missing_link(config: &Config) -> Option<String> {
    let local_peers = process::local_peers();
    let has_other_hosts = launcher::spans_hosts();
    let links: &[_] = match has_other_hosts {
        true => &[Link::Tcp, Link::Verbs],
        false => &[Link::Shm, Link::Tcp, Link::Verbs],
    };
    let mut reasons = Vec::new();
    for &link in links {
        reasons.push(match Survey::of(link, config, local_peers) {
            Err(error) => error.to_string(),
            Ok(Survey {
                absence: Some(reason),
                ..
            }) => reason,
            Ok(Survey { devices, .. })
                if has_other_hosts && devices.iter().all(|it| it.kind == DeviceKind::Loopback) =>
            {
                format!("{} leaves only loopback", config.devices.tcp_setting())
            }
            Ok(_) => return None,
        });
    }
    Some(reasons.join("; "))
}

/// Why rucx cannot be what pml/v wraps, if the job asks for one of its protocols.
fn conflict_with_vprotocol() -> Option<String> {
    // SAFETY: pml/v registers it as a string.
    let protocol = unsafe { component::ompi_parameter("pml_v_vprotocol") };
    let protocol = protocol.or_else(|| std::env::var("OMPI_MCA_vprotocol").ok())?;
    (!protocol.is_empty() && !protocol.starts_with('^')).then(|| {
        format!("vprotocol={protocol} needs ob1's requests, and cannot log rucx's messages")
    })
}

/// Attaches to the engine, if this rank can serve.
fn attach_if_able(config: &Config, threading: Threading) -> Option<Attachment> {
    if let Some(reason) = conflict_with_vprotocol().or_else(|| missing_link(config)) {
        if config.verbose > 0 {
            process::warn(format_args!("leaving the job to another PML: {reason}"));
        }
        return None;
    }
    // Unlike a link that the parameters leave out, this is a surprise.
    let failed = |error: &_| process::warn(format_args!("leaving the job to another PML: {error}"));
    (Attachment::new(|| config.clone(), threading, CLIENT).inspect_err(failed)).ok()
}

/// Attaches to the engine, unless the job is left to another PML.
///
/// # Safety
/// Only from the component's `init`.
pub unsafe fn attach(threading: Threading) -> Option<Attachment> {
    let (config, is_named) = (rucx_runtime::configure(), is_named());
    // The protocol then fails to start, or declines by itself.
    if is_named && process::rank_of(process::name()) == 0 {
        conflict_with_vprotocol().iter().for_each(process::warn);
    }
    let engine = match is_named {
        true => Attachment::new(|| config.clone(), threading, CLIENT)
            .map_or_else(|error| process::refuse(error), Some),
        false => attach_if_able(&config, threading),
    };
    // Open MPI ends a job whose ranks have chosen differently, and hosts may differ. With a lower
    // priority ob1 wins on all of them.
    let must_agree = config.priority > PRIORITY_OF_OB1 && launcher::job_size() > 1;
    // SAFETY: as the caller promises, and a job's ranks all have one priority.
    if !(must_agree && unsafe { launcher::is_true_anywhere(engine.is_none()) }) {
        return engine;
    }
    if is_named {
        process::refuse(
            "this rank names rucx as its PML, but another has left the job to a different one",
        );
    }
    if config.verbose > 0 && engine.is_some() {
        process::warn("leaving the job to another PML, since another rank does");
    }
    None
}

//! Which of this host's addresses the parameters let the link use.

use rucx_params::{Config, LinkKind};

use super::interfaces::{self, Local};
use super::route::ROUTE;
use crate::link::device::Resources;
use crate::types::error::Error;

/// Why the link carries no frames, if so.
pub(super) fn absence(config: &Config, has_devices: bool) -> Option<String> {
    match (config.tls.contains(LinkKind::Tcp), has_devices) {
        (false, _) => Some(format!("tls={} leaves out tcp", config.tls)),
        (true, false) => Some(format!(
            "{} matches no network device with an address on this host",
            config.devices.tcp_setting()
        )),
        (true, true) => None,
    }
}

fn allowed(config: &Config, all: &[Local]) -> Vec<Local> {
    let host = Vec::from_iter(all.iter().map(|local| (&*local.device, local.ip)));
    interfaces::choose(all, |local| {
        config.devices.allows_tcp(&local.device, local.ip, &host)
    })
}

pub(super) fn has_only_loopback(chosen: &[Local]) -> bool {
    chosen.iter().all(|local| local.ip.is_loopback())
}

/// The addresses to listen on, and whether those may carry frames.
///
/// As the bootstrap of ports on some network devices, the link listens in any case: on the chosen
/// devices, or else on those, or else on all.
pub(super) fn choose_addresses(
    config: &Config,
    bootstrap_devices: Option<&[String]>,
) -> Result<(Vec<Local>, bool), Error> {
    if !config.tls.contains(LinkKind::Tcp) && bootstrap_devices.is_none() {
        return Ok((Vec::new(), false));
    }
    let all = interfaces::list()?;
    let mut chosen = allowed(config, &all);
    // Open MPI's lists are about TCP, and must not cut verbs off.
    let is_useless =
        chosen.is_empty() || (config.devices.follows_btl_tcp() && has_only_loopback(&chosen));
    let carriers = bootstrap_devices.filter(|_| is_useless);
    if let Some(carriers) = carriers {
        chosen = interfaces::choose(&all, |local| carriers.contains(&local.device));
        if chosen.is_empty() {
            chosen = interfaces::choose(&all, |_| true);
        }
    }
    // Without shm the peers of this host call too, and should need nothing that other hosts reach.
    if !config.tls.contains(LinkKind::Shm) && !chosen.is_empty() {
        chosen.extend(all.into_iter().filter(|local| local.ip.is_loopback()));
    }
    Ok((chosen, carriers.is_none()))
}

pub(in crate::link) fn query(config: &Config) -> Result<Resources, Error> {
    let chosen = allowed(config, &interfaces::list()?);
    let devices = Vec::from_iter(chosen.into_iter().map(Local::describe));
    Ok(absence(config, !devices.is_empty()).map_or(Ok((ROUTE, devices)), Err))
}

//! What each link would offer, by the same choices that it makes when it is opened.

use std::fmt;

use rucx_params::{Config, LinkKind};

use super::{Route, loopback, set, shm, tcp};
use crate::types::error::Error;

/// An address of a network device, or a verbs port.
#[derive(Clone, Debug)]
pub struct Device {
    /// As the `devices` parameter takes it.
    pub name: String,
    pub kind: DeviceKind,
    /// An IP address with its prefix length, or a GID.
    pub address: String,
}

/// Of network devices, the earlier kinds are preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    Loopback,
    Hardware,
    Virtual,
    /// A virtual device that is not up.
    Down,
    InfiniBand,
    RoCE,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Loopback => "loopback",
            Self::Hardware => "hardware",
            Self::Virtual => "virtual",
            Self::Down => "down",
            Self::InfiniBand => "infiniband",
            Self::RoCE => "roce",
        })
    }
}

/// The route to a first peer and the link's devices, or why there would be none.
pub(crate) type Prospect = Result<(Route, Vec<Device>), String>;

pub(crate) fn query(
    kind: LinkKind,
    config: &Config,
    local_peers: usize,
) -> Result<Prospect, Error> {
    Ok(match kind {
        LinkKind::Loopback if set::has_loopback(config.tls) => Ok((loopback::ROUTE, Vec::new())),
        LinkKind::Shm if config.tls.contains(kind) => {
            Ok((shm::first_route(config, local_peers), Vec::new()))
        }
        LinkKind::Loopback | LinkKind::Shm => Err(format!("tls={} leaves out {kind}", config.tls)),
        LinkKind::Tcp => tcp::query(config)?,
        #[cfg(feature = "verbs")]
        LinkKind::Verbs => super::verbs::devices(config).map(|ports| {
            let lane = super::verbs::lane(0);
            (Route { lane, ..tcp::ROUTE }, ports)
        }),
        #[cfg(not(feature = "verbs"))]
        LinkKind::Verbs => Err("this build lacks the verbs feature".to_owned()),
    })
}

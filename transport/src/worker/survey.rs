//! What a worker would use on this host, found without opening a socket or a queue.

use rucx_params::{Config, LinkKind};

use crate::link::{Device, query};
use crate::proto::{ProtocolTable, Tuning};
use crate::types::error::Error;

/// One link, as a worker with some parameters would have it.
#[derive(Clone, Debug)]
pub struct Survey {
    /// Why the link would carry nothing, if so. The lists are then empty.
    pub absence: Option<String>,
    /// Empty for the links that need none.
    pub devices: Vec<Device>,
    /// Each protocol's name in the statistics, with the size of the first contiguous message that
    /// takes it. The sizes start at 0 and rise.
    pub protocols: Vec<(&'static str, usize)>,
}

impl Survey {
    /// `local_peers` counts the other workers on this host.
    pub fn of(
        link: impl Into<LinkKind>,
        config: &Config,
        local_peers: usize,
    ) -> Result<Self, Error> {
        Ok(match query(link.into(), config, local_peers)? {
            Ok((route, devices)) => Self {
                absence: None,
                devices,
                protocols: (ProtocolTable::new(&Tuning::new(config), &route)
                    .sends()
                    .into_iter())
                .map(|(protocol, from)| (protocol.name(), from))
                .collect(),
            },
            Err(reason) => Self {
                absence: Some(reason),
                devices: Vec::new(),
                protocols: Vec::new(),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey(link: LinkKind, local_peers: usize, settings: &[(&str, &str)]) -> Survey {
        let lookup = |name: &str| {
            let (_, value) = settings.iter().find(|(set, _)| *set == name)?;
            Some(value.to_string())
        };
        let config = rucx_params::resolve(&lookup, &[]).unwrap().config;
        Survey::of(link, &config, local_peers).unwrap()
    }

    #[test]
    fn a_protocol_that_no_size_takes_is_left_out() {
        let protocols = |link, settings| survey(link, 1, settings).protocols;
        let early = [("rndv_thresh", "0"), ("single_copy_thresh", "4k")];
        assert_eq!(
            protocols(LinkKind::Shm, &early),
            [("rendezvous", 0), ("single-copy", 4096)]
        );
        assert_eq!(protocols(LinkKind::Tcp, &early), [("rendezvous", 0)]);
        assert_eq!(
            protocols(LinkKind::Loopback, &[("rndv_thresh", "1k")]),
            [("eager", 0), ("single-copy", 1024)]
        );
        assert_eq!(
            protocols(LinkKind::Loopback, &[("rndv_thresh", "inf")]),
            [("eager", 0)]
        );
    }

    #[test]
    fn a_crowded_host_uses_single_copies_unless_they_are_off() {
        let count = |peers, settings| survey(LinkKind::Shm, peers, settings).protocols.len();
        assert_eq!(count(1, &[]), 2);
        assert_eq!(count(63, &[]), 3);
        assert_eq!(count(63, &[("single_copy", "off")]), 2);
    }

    #[test]
    fn devices_follow_the_parameters_and_an_absence_names_them() {
        let tcp = |settings| survey(LinkKind::Tcp, 1, settings);
        let chosen = tcp(&[("devices", "127.0.0.1")]).devices;
        assert!(
            matches!(&chosen[..], [only] if only.name == "lo" && only.address == "127.0.0.1/8")
        );
        let absence = |settings| tcp(settings).absence.unwrap();
        assert!(absence(&[("devices", "absent0")]).contains("devices=absent0"));
        assert!(absence(&[("tls", "shm")]).contains("tls=shm"));
    }
}

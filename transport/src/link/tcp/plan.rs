//! Which pairs of addresses become lanes. Both ends work it out, and get the same list.

use std::net::IpAddr;

use ipnet::IpNet;
use rustc_hash::FxHashSet;

use crate::types::address::{Interface, TcpAddress};

const MAX_PAIRS: usize = 8;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Plan {
    /// One lane each, as indices into this end's list and the peer's.
    pub pairs: Vec<(usize, usize)>,
    /// The peer's other addresses. They share one further lane, for when no pair works.
    pub routed: Vec<usize>,
}

fn share_subnet(first: &Interface, second: &Interface) -> bool {
    IpNet::new(first.ip, first.prefix.max(second.prefix))
        .is_ok_and(|subnet| subnet.contains(&second.ip))
}

fn ips(list: &[Interface]) -> FxHashSet<IpAddr> {
    list.iter().map(|interface| interface.ip).collect()
}

/// The indices of those that the other host may call. An address that both hosts have, such as that
/// of a container bridge, leads each to itself.
fn foreign(list: &[Interface], other_host: &[Interface]) -> Vec<usize> {
    let common = ips(other_host);
    let is_foreign = |ip: IpAddr| !ip.is_loopback() && !common.contains(&ip);
    (0..list.len())
        .filter(|&i| is_foreign(list[i].ip))
        .collect()
}

/// Whether two workers can meet on loopback, which each publishes first if at all.
pub(super) fn share_loopback(own: &TcpAddress, theirs: &TcpAddress) -> bool {
    let ip = own.interfaces[0].ip;
    ip.is_loopback() && ip == theirs.interfaces[0].ip && own.shares_host_with(theirs)
}

fn pairs(first: &[Interface], second: &[Interface]) -> Vec<(usize, usize)> {
    if ips(first) == ips(second) {
        return second
            .iter()
            .position(|theirs| theirs.ip == first[0].ip)
            .map(|theirs| (0, theirs))
            .into_iter()
            .collect();
    }
    let rules: [fn(&Interface, &Interface) -> bool; 4] = [
        |a, b| share_subnet(a, b) && a.ip.is_ipv4() && a.device == b.device,
        |a, b| share_subnet(a, b) && a.ip.is_ipv4(),
        share_subnet,
        |a, b| a.device == b.device && a.ip.is_ipv4() == b.ip.is_ipv4(),
    ];
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    let candidates = [foreign(first, second), foreign(second, first)];
    for fits in rules {
        for &i in &candidates[0] {
            for &j in &candidates[1] {
                let (a, b) = (&first[i], &second[j]);
                let is_taken = |&(i, j): &(usize, usize)| {
                    first[i].device == a.device || second[j].device == b.device
                };
                if pairs.len() < MAX_PAIRS && fits(a, b) && !pairs.iter().any(is_taken) {
                    pairs.push((i, j));
                }
            }
        }
    }
    pairs
}

impl Plan {
    /// `leads` must be true at exactly one end.
    pub fn new(own: &TcpAddress, theirs: &TcpAddress, leads: bool) -> Self {
        if share_loopback(own, theirs) {
            return Self {
                pairs: vec![(0, 0)],
                routed: Vec::new(),
            };
        }
        let (own, theirs) = (&*own.interfaces, &*theirs.interfaces);
        let pairs = match leads {
            true => pairs(own, theirs),
            false => pairs(theirs, own)
                .into_iter()
                .map(|(theirs, own)| (own, theirs))
                .collect(),
        };
        let mut routed = foreign(theirs, own);
        routed.retain(|&index| pairs.iter().all(|pair| pair.1 != index));
        // Two ranks of one host that have chosen different devices.
        if pairs.is_empty() && routed.is_empty() {
            routed.extend(0..theirs.len());
        }
        Self { pairs, routed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(addresses: &[(u32, &str)]) -> Vec<Interface> {
        let interface = |&(device, text): &(u32, &str)| {
            let (ip, prefix) = text.split_once('/').unwrap();
            Interface {
                ip: ip.parse().unwrap(),
                prefix: prefix.parse().unwrap(),
                port: 1,
                device,
            }
        };
        addresses.iter().map(interface).collect()
    }

    fn on(host: u64, interfaces: &[Interface]) -> TcpAddress {
        TcpAddress {
            host,
            carries_frames: true,
            interfaces: interfaces.into(),
        }
    }

    fn plan(own: &[Interface], theirs: &[Interface]) -> Plan {
        let (own, theirs) = (&on(1, own), &on(2, theirs));
        let plan = Plan::new(own, theirs, true);
        let mirrored: Vec<_> = Plan::new(theirs, own, false)
            .pairs
            .iter()
            .map(|&(a, b)| (b, a))
            .collect();
        assert_eq!(plan.pairs, mirrored);
        plan
    }

    #[test]
    fn one_host_uses_one_address() {
        let both = host(&[(0, "127.0.0.1/8"), (1, "10.0.0.1/24")]);
        assert_eq!(
            plan(&both, &both),
            Plan {
                pairs: vec![(0, 0)],
                routed: vec![]
            }
        );
    }

    #[test]
    fn one_host_keeps_to_loopback_although_its_devices_come_and_go() {
        let before = host(&[(0, "127.0.0.1/8"), (1, "10.0.0.1/24"), (2, "10.1.0.1/24")]);
        let clone = host(&[(0, "127.0.0.1/8"), (1, "10.0.0.2/24")]);
        let pairs = |theirs| Plan::new(&on(1, &before), &on(1, theirs), true).pairs;
        assert_eq!(pairs(&before[..2]), [(0, 0)]);
        assert_eq!(pairs(&clone), [(1, 1)]);
    }

    #[test]
    fn each_wire_gives_one_lane_and_a_shared_bridge_none() {
        let own = host(&[
            (0, "127.0.0.1/8"),
            (9, "172.17.0.1/16"),
            (1, "10.0.0.1/24"),
            (1, "fd00::1/64"),
            (2, "fd01::1/64"),
        ]);
        let theirs = host(&[
            (0, "127.0.0.1/8"),
            (9, "172.17.0.1/16"),
            (4, "fd01::2/64"),
            (3, "fd00::2/64"),
            (3, "10.0.0.2/24"),
        ]);
        assert_eq!(
            plan(&own, &theirs),
            Plan {
                pairs: vec![(2, 4), (4, 2)],
                routed: vec![3]
            }
        );
    }

    #[test]
    fn routed_hosts_pair_by_device_name_or_try_every_address() {
        let own = host(&[(1, "10.1.0.5/32"), (2, "10.2.0.5/24")]);
        let theirs = host(&[(1, "10.1.7.9/32"), (3, "10.3.0.5/24")]);
        assert_eq!(
            plan(&own, &theirs),
            Plan {
                pairs: vec![(0, 0)],
                routed: vec![1]
            }
        );
        assert_eq!(
            plan(&own[1..], &theirs),
            Plan {
                pairs: vec![],
                routed: vec![0, 1]
            }
        );
    }
}

//! Which pairs of addresses become lanes. Both ends work it out, and get the same list.

use std::net::IpAddr;

use crate::address::Interface;

const MAX_PAIRS: usize = 8;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Plan {
    /// One lane each, as indices into this end's list and the peer's.
    pub pairs: Vec<(usize, usize)>,
    /// The peer's other addresses. They share one further lane, for when no pair works.
    pub routed: Vec<usize>,
}

fn share_subnet(first: &Interface, second: &Interface) -> bool {
    let differing = match (first.ip, second.ip) {
        (IpAddr::V4(first), IpAddr::V4(second)) => {
            (first.to_bits() ^ second.to_bits()).leading_zeros()
        }
        (IpAddr::V6(first), IpAddr::V6(second)) => {
            (first.to_bits() ^ second.to_bits()).leading_zeros()
        }
        _ => return false,
    };
    differing >= first.prefix.max(second.prefix).into()
}

fn lists(list: &[Interface], ip: IpAddr) -> bool {
    list.iter().any(|interface| interface.ip == ip)
}

/// An address that both hosts have, such as that of a container bridge, leads each to itself.
fn is_foreign(interface: &Interface, other_host: &[Interface]) -> bool {
    !interface.ip.is_loopback() && !lists(other_host, interface.ip)
}

fn pairs(first: &[Interface], second: &[Interface]) -> Vec<(usize, usize)> {
    let is_one_host = first.len() == second.len() && first.iter().all(|own| lists(second, own.ip));
    if is_one_host {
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
    for fits in rules {
        for (i, a) in first
            .iter()
            .enumerate()
            .filter(|(_, a)| is_foreign(a, second))
        {
            for (j, b) in second
                .iter()
                .enumerate()
                .filter(|(_, b)| is_foreign(b, first))
            {
                let is_taken = |&(i, j): &(usize, usize)| {
                    first[i].device == a.device || second[j].device == b.device
                };
                if fits(a, b) && !pairs.iter().any(is_taken) && pairs.len() < MAX_PAIRS {
                    pairs.push((i, j));
                }
            }
        }
    }
    pairs
}

impl Plan {
    /// Neither list is empty. `leads` must be true at exactly one end.
    pub fn new(own: &[Interface], theirs: &[Interface], leads: bool) -> Self {
        let pairs = match leads {
            true => pairs(own, theirs),
            false => pairs(theirs, own)
                .into_iter()
                .map(|(theirs, own)| (own, theirs))
                .collect(),
        };
        let is_spare = |&index: &usize| {
            is_foreign(&theirs[index], own) && pairs.iter().all(|pair| pair.1 != index)
        };
        let mut routed: Vec<_> = (0..theirs.len()).filter(is_spare).collect();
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

    fn plan(own: &[Interface], theirs: &[Interface]) -> Plan {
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

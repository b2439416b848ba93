//! Which of two hosts' ports are joined by a lane.

use crate::types::address::PortAddress;

/// Pairs of indices into the two lists. Ports whose GIDs have the longest common start are taken
/// to be on one fabric.
pub(super) fn pair_up(first: &[PortAddress], second: &[PortAddress]) -> Vec<(usize, usize)> {
    let mut candidates: Vec<_> = (0..first.len())
        .flat_map(|i| (0..second.len()).map(move |j| (i, j)))
        .collect();
    candidates.retain(|&(i, j)| first[i].is_ethernet == second[j].is_ethernet);
    candidates.sort_by_key(|&(i, j)| {
        let shared = (u128::from_be_bytes(first[i].gid) ^ u128::from_be_bytes(second[j].gid))
            .leading_zeros();
        // Beyond the subnet, a GID says nothing of the wiring unless the port is the same.
        let subnet = if first[i].is_ethernet && first[i].gid[..10] == [0; 10] {
            120
        } else {
            64
        };
        // The first lane gets the short frames, which InfiniBand carries sooner.
        (
            first[i].is_ethernet,
            shared != 128,
            std::cmp::Reverse(shared.min(subnet)),
            i != j,
        )
    });
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (i, j) in candidates {
        if pairs.iter().all(|pair| pair.0 != i && pair.1 != j) {
            pairs.push((i, j));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(is_ethernet: bool, gids: &[&str]) -> Vec<PortAddress> {
        let port = |gid: &&str| PortAddress {
            gid: gid.parse::<std::net::Ipv6Addr>().unwrap().octets(),
            is_ethernet,
        };
        gids.iter().map(port).collect()
    }

    #[test]
    fn ports_pair_by_subnet_and_otherwise_in_order() {
        let roce = |gids| ports(true, gids);
        let crossed = pair_up(
            &roce(&["::ffff:10.1.0.1", "::ffff:10.2.0.1"]),
            &roce(&["::ffff:10.2.0.2", "::ffff:10.1.0.2"]),
        );
        assert_eq!(crossed, [(0, 1), (1, 0)]);
        let (own, theirs) = (
            ports(false, &["fe80::9", "fe80::1"]),
            ports(false, &["fe80::2", "fe80::8", "fe80::7"]),
        );
        assert_eq!(pair_up(&own, &theirs), [(0, 0), (1, 1)]);
        assert_eq!(pair_up(&own, &roce(&["fe80::9"])), []);
    }

    #[test]
    fn infiniband_comes_before_roce() {
        let host = |ip, gid| [ports(true, &[ip]), ports(false, &[gid])].concat();
        let pairs = pair_up(
            &host("::ffff:10.1.0.1", "fe80::1"),
            &host("::ffff:10.1.0.2", "fe80::2"),
        );
        assert_eq!(pairs, [(1, 1), (0, 0)]);
    }
}

//! The ways in which one PE's puts, gets and atomics reach another.

use crate::{Link, Protocol, Traffic};

/// Stands for a PE that maps no other's memory.
const UNSHARED: char = '-';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The default: loads and stores wherever PEs share a host.
    Direct,
    /// Over verbs this is the one route on which puts and gets are not RDMA.
    Frames,
    /// The heap is still direct.
    StaticByFrames,
    /// Accesses by and to this PE go by frames, and the others are direct.
    OnePeByFrames(usize),
}

impl Route {
    /// For the heap and for static data, the host of each PE that shares them.
    pub(crate) fn sharing(self, hosts: &[char]) -> [String; 2] {
        let describe = |shares: &dyn Fn(usize) -> bool| {
            let hosts = hosts.iter().copied().enumerate();
            let labels = hosts.map(|(pe, host)| if shares(pe) { host } else { UNSHARED });
            labels.collect()
        };
        let shares_heap = |pe| self != Self::Frames && self != Self::OnePeByFrames(pe);
        let shares_static = |pe| self != Self::StaticByFrames && shares_heap(pe);
        [describe(&shares_heap), describe(&shares_static)]
    }

    /// Checks the traffic of a job whose PEs accessed each other's heap and static data.
    #[track_caller]
    pub(crate) fn check(self, hosts: &[char], link: Link, is_rdma: bool, traffic: &Traffic) {
        let [heap, data] = self.sharing(hosts).map(Vec::from);
        let share = |pair: &[u8]| pair[0] == pair[1] && char::from(pair[0]) != UNSHARED;
        if heap.len() == 1 || heap.windows(2).any(share) {
            traffic.accessed_directly();
        }
        if data.windows(2).all(share) {
            // A page of static data goes by frames until it is shared. `pages` counts those.
            traffic.avoided(link, &[Protocol::Rdma]);
        } else if is_rdma {
            traffic.accessed_by_rdma(1);
        } else {
            traffic
                .used(link, &[Protocol::Rma])
                .avoided(link, &[Protocol::Rdma]);
        }
    }
}

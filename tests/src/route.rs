//! The ways in which one PE's puts, gets and atomics reach another.

use crate::{Job, Protocol, Traffic};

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
    /// Who maps whose heap, and whose static data. Each has a character for each PE: the same
    /// letter for PEs that map each other, or `-`.
    pub fn sharing(self, job: &Job) -> [String; 2] {
        let describe = |shares: &dyn Fn(usize) -> bool| {
            let hosts = job.hosts().into_iter().enumerate();
            let labels = hosts.map(|(pe, host)| if shares(pe) { host } else { UNSHARED });
            labels.collect()
        };
        let shares_heap = |pe| self != Self::Frames && self != Self::OnePeByFrames(pe);
        let shares_static = |pe| self != Self::StaticByFrames && shares_heap(pe);
        [describe(&shares_heap), describe(&shares_static)]
    }

    /// Checks the traffic of a job whose PEs accessed each other's heap and static data.
    #[track_caller]
    pub fn check(self, job: &Job, traffic: &Traffic) {
        let [heap, data] = self.sharing(job).map(Vec::from);
        let share = |pair: &[u8]| pair[0] == pair[1] && char::from(pair[0]) != UNSHARED;
        if heap.len() == 1 || heap.windows(2).any(share) {
            traffic.accessed_directly();
        }
        if data.windows(2).all(share) {
            // A page of static data goes by frames until it is shared. `pages` counts those.
            traffic.avoided(job.link(), &[Protocol::Rdma]);
        } else if job.clone().routed(self).pins_symmetric_memory() {
            traffic.accessed_by_rdma(1);
        } else {
            traffic
                .used(job.link(), &[Protocol::Rma])
                .avoided(job.link(), &[Protocol::Rdma]);
        }
    }
}

//! Runs a job, and judges it by its statistics.

use super::Job;
use crate::{Link, Protocol, Route, Topology, Traffic, Tuning};

impl Job {
    /// Asserts that the job succeeds quietly and that rucx carries payload on the job's link.
    #[track_caller]
    pub fn passes(&self) -> Traffic {
        let traffic = self.run().quiet_traffic();
        traffic.used(self.link(), Protocol::ALL);
        self.check_links(&traffic);
        traffic
    }

    /// Asserts that the job passes under each tuning, by the protocols that the tuning selects.
    /// The program must send both short and long messages.
    #[track_caller]
    pub fn passes_under(&self, tunings: &[Tuning]) {
        for &tuning in tunings {
            if tuning.is_possible_on(self.link()) {
                tuning.check(self.link(), &self.clone().tuned(tuning).passes());
            }
        }
    }

    /// Asserts that an OpenSHMEM job passes quietly, and by this route. Its PEs must access each
    /// other's heap and static data.
    #[track_caller]
    pub fn passes_by(&self, route: Route) -> Traffic {
        let traffic = self.clone().routed(route).run().quiet_traffic();
        route.check(self, &traffic);
        self.check_links(&traffic);
        traffic
    }

    /// Asserts that nothing took a path that the topology lacks.
    #[track_caller]
    fn check_links(&self, traffic: &Traffic) {
        let any = [Protocol::ALL, &[Protocol::Rma, Protocol::Rdma]].concat();
        traffic.avoided(Link::Tcp, &[Protocol::SingleCopy]);
        match self.topology {
            Topology::Shm => traffic.avoided(Link::Tcp, &any),
            Topology::Tcp => traffic.avoided(Link::Shm, &any),
            Topology::Verbs => traffic.avoided(Link::Shm, &any).avoided(Link::Tcp, &any),
            Topology::Hosts(_) => traffic,
        };
    }
}

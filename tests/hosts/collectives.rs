//! Collectives on hosts whose ranks are neither consecutive nor equal in number.

use rucx_tests::{Job, Lab, Link, Protocol, Topology};

#[test]
fn ranks_dealt_round_three_hosts_agree_with_arithmetic() {
    needs_labs!();
    let job = Job::new("collectives/random", "collectives_agree_with_arithmetic");
    let job = job
        .on(Topology::Hosts(Lab::of(3)))
        .option(&["--map-by", "node"]);
    // With four ranks, two of them have a host to themselves.
    for (ranks, seed) in [(7, 1), (4, 2)] {
        let job = job.clone().ranks(ranks).arg(seed).arg(30).arg(1024);
        let traffic = job.param("coll_shm_after", "0").passes();
        traffic
            .ran_in_shared_memory("allreduce")
            .used(Link::Tcp, Protocol::ANY_RENDEZVOUS);
    }
}

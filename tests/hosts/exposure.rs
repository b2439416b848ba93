//! A rank listens beyond loopback only once it has a peer on another host.

use rucx_tests::{Job, Lab, Link, Series, Topology};

use crate::{ANY, at_once, placed};

/// A host with two devices beside loopback, all of which rucx may use.
fn on_one_host(job: Job) -> Job {
    placed(job, Topology::Hosts(Lab::of(1).unconfigured()))
}

#[test]
fn a_job_on_one_host_listens_only_on_loopback() {
    needs_labs!();
    let job = || on_one_host(Job::new("hosts/exposure", "stays_on_loopback"));
    let over_tcp = || job().param("tls", "self,tcp");
    let outcomes = at_once([job(), over_tcp(), over_tcp().param("devices", "rail0")]);
    for (outcome, link) in outcomes.iter().zip([Link::Shm, Link::Tcp, Link::Tcp]) {
        outcome.quiet_traffic().used(link, ANY);
    }
}

#[test]
fn ranks_listen_further_when_they_spawn_on_another_host() {
    needs_labs!();
    let job = Job::new("hosts/exposure", "opens_for_a_child_elsewhere").arg("h1");
    let (job, link) = match Series::on_path().connects_across_hosts {
        true => (job.arg("h2"), Link::Tcp),
        false => (job, Link::Shm),
    };
    let job = placed(job, Topology::Hosts(Lab::of(2).unconfigured())).ranks(1);
    job.run().quiet_traffic().used(link, ANY);
}

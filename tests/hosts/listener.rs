//! Connections without the key, made by one rank to the listener of another.

use rucx_tests::{Job, Lab, Topology};

use crate::{across, all_pass_over_tcp, placed};

const CASE: &str = "visitors_change_nothing";

#[test]
fn visitors_change_nothing_in_an_mpi_rank() {
    all_pass_over_tcp([placed(Job::new("hosts/listener", CASE), Topology::Tcp).ranks(4)]);
}

#[test]
fn visitors_change_nothing_in_a_computing_pe() {
    all_pass_over_tcp([placed(Job::shmem("hosts", CASE), Topology::Tcp)]);
}

#[test]
fn visitors_from_another_host_change_nothing() {
    needs_labs!();
    all_pass_over_tcp([across(Lab::of(4).rails(2), Job::new("hosts/listener", CASE)).ranks(4)]);
}

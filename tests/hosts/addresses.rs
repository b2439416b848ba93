//! Which addresses a rank listens on, and which it chooses to reach a peer.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rucx_tests::{Job, Lab, Link, Outcome, Protocol, Route, Topology, machine};

use crate::{ANY, across, all_pass_over_tcp, at_once, impatient};

fn all_to_all(lab: Lab) -> Job {
    across(lab, Job::new("basic", "all_to_all")).ranks(4)
}

fn ring(lab: Lab) -> Job {
    across(lab, Job::shmem("basic", "ring")).ranks(4)
}

/// Gives each host a device that is up, and leads to no other host.
fn with_dead_end(lab: Lab, name: &str, address: &str) -> Lab {
    lab.after_on_each(&format!(
        "ip link add {name} up type veth peer name {name}-end; ip link set {name}-end up; \
         ip address add {address} dev {name}"
    ))
}

/// Devices that are no use, in each way that a real host has them.
fn with_decoys(lab: Lab) -> Lab {
    let lab = with_dead_end(lab, "docker0", "172.17.0.1/16");
    let lab = with_dead_end(lab, "virbr0", "192.168.122.$i/24");
    with_dead_end(lab, "private0", "10.1.$i.1/24")
}

/// Moves `h2` to another subnet, which the hosts reach by a route.
fn routed(lab: Lab) -> Lab {
    lab.after("netns-hosts on h2 ip address flush dev rail0")
        .after("netns-hosts on h2 ip address add 10.77.0.2/24 dev rail0")
        .after("netns-hosts on h2 ip route add 10.88.0.0/24 dev rail0")
        .after("ip route add 10.77.0.0/24 dev rail0")
}

fn with_ipv6(lab: Lab) -> Lab {
    lab.after_on_each(
        "echo 0 >/proc/sys/net/ipv6/conf/rail0/disable_ipv6; \
         ip address add fd00:88::$i/64 dev rail0 nodad",
    )
}

#[track_caller]
fn reaches_by(job: Job, pieces: &[&str]) {
    let outcome = job.ranks(2).param("verbose", "1").run();
    outcome.traffic().used(Link::Tcp, ANY);
    outcome.assert_says(&[&["reached rank 1"], pieces].concat());
}

fn listing(lab: Lab) -> Job {
    across(lab, Job::new("hosts/connections", "print_listeners")).ranks(4)
}

/// The addresses and ports on which a rank listens.
#[track_caller]
fn listeners(outcome: &Outcome, rank: usize) -> Vec<(&str, u16)> {
    outcome.quiet_traffic().used(Link::Tcp, ANY);
    let prefix = format!("{rank} ");
    let lines = outcome.stdout.lines();
    let own = lines.filter_map(|line| line.strip_prefix(&prefix)?.split_once(' '));
    let own = own.map(|(address, port)| (address, port.parse().unwrap()));
    Vec::from_iter(BTreeSet::from_iter(own))
}

#[track_caller]
fn assert_ports_within(outcome: &Outcome, range: RangeInclusive<u16>) {
    for rank in 0..4 {
        let listeners = listeners(outcome, rank);
        let within = listeners.iter().all(|(_, port)| range.contains(port));
        assert!(within && !listeners.is_empty(), "{outcome}");
    }
}

/// The other host's ranks inherit nothing from the launcher, as under ssh.
#[test]
fn rucx_run_needs_no_further_set_up() {
    needs_labs!();
    let hosts = || Topology::Hosts(Lab::of(2).unconfigured());
    let plain = |job: Job| {
        let job = job.on(hosts()).side_by_side().without_param("stats");
        job.env("RUCX_STATS", "1")
    };
    let traffic = plain(Job::new("basic", "all_to_all")).passes();
    traffic.used(Link::Shm, Protocol::ALL);
    let ranks: BTreeSet<_> = traffic.flows().iter().map(|flow| flow.rank).collect();
    assert_eq!(ranks.len(), 4);
    plain(Job::shmem("basic", "ring")).passes_by(Route::Direct);
}

#[test]
fn useless_devices_need_no_configuration() {
    needs_labs!();
    let lab = with_decoys(Lab::of(2)).unconfigured();
    all_pass_over_tcp([all_to_all(lab.clone()), ring(lab)]);
}

/// In the second job of each pair, the other rail is the only device that works.
#[test]
fn a_black_hole_in_a_common_subnet_is_passed_over() {
    needs_labs!();
    for rail in ["rail0", "rail1"] {
        let lab = with_decoys(Lab::of(2).rails(2)).unconfigured();
        let job = all_to_all(lab.after(&format!("netns-hosts cut h2 {rail}")));
        all_pass_over_tcp([job.clone(), job.param("devices", "^mgmt")]);
    }
}

#[test]
fn hosts_without_a_common_subnet_connect() {
    needs_labs!();
    let lab = routed(Lab::of(2));
    reaches_by(all_to_all(lab.clone()), &["10.88.0.1 to 10.77.0.2"]);
    let job = all_to_all(with_decoys(lab.clone()).unconfigured());
    all_pass_over_tcp([ring(lab), job.param("devices", "^mgmt")]);
}

#[test]
fn ipv6_alone_is_enough() {
    needs_labs!();
    if machine::has_ipv6() {
        let lab = with_ipv6(Lab::of(2)).after_on_each("ip -4 address flush dev rail0");
        reaches_by(all_to_all(lab.clone()), &["fd00:88::1 to fd00:88::2"]);
        all_pass_over_tcp([all_to_all(lab.clone()), ring(lab)]);
    }
}

#[test]
fn a_device_with_both_kinds_of_address_has_a_listener_for_each() {
    needs_labs!();
    if machine::has_ipv6() {
        let outcome = listing(with_ipv6(Lab::of(2))).run();
        let addresses = listeners(&outcome, 0)
            .into_iter()
            .map(|(address, _)| address);
        assert_eq!(
            BTreeSet::from_iter(addresses),
            ["10.88.0.1", "fd00:88::1"].into()
        );
    }
}

#[test]
fn link_local_addresses_are_not_listened_on() {
    needs_labs!();
    let lab = with_dead_end(Lab::of(2), "bmc0", "169.254.7.$i/16").unconfigured();
    let outcome = listing(lab).run();
    let addresses = listeners(&outcome, 0).into_iter().map(|(ip, _)| ip);
    let expected = ["10.88.0.1", "10.89.0.1", "127.0.0.1"];
    assert_eq!(Vec::from_iter(addresses), expected);
}

/// Gives each host 250 bridges with an address each, which `ip` lists before the rail. `$n` counts them.
fn with_bridges(lab: Lab, address: &str) -> Lab {
    lab.unconfigured().after_on_each(&format!(
        r#"for n in $(seq 250); do
            echo "link add extra$n up type bridge"; echo "address add {address} dev extra$n"
        done | ip -batch -
        ip address flush dev rail0; ip link add joint$i up type bridge
        ip link set rail0 master joint$i; ip address add 10.88.0.$i/24 dev joint$i"#
    ))
}

/// The bridges have no route to each other, or swallow their calls, or all lead to the peer.
#[test]
fn hundreds_of_addresses_cost_neither_the_right_one_nor_descriptors() {
    needs_labs!();
    let job = |lab, sockets| {
        let job = Job::new("hosts/admission", "all_call_with_few_sockets");
        let job = across(lab, job).ranks(4).param("devices", "^mgmt");
        job.arg(sockets)
    };
    let apart = || with_bridges(Lab::of(2), "10.10$i.$n.1/24");
    all_pass_over_tcp([
        job(apart(), 12),
        job(with_bridges(Lab::of(2), "10.100.$n.$i/24"), 40),
        job(
            apart().after_on_each("ip route add default via 10.88.0.$((3 - i))"),
            40,
        ),
    ]);
}

#[test]
fn ranks_listen_only_on_the_chosen_devices() {
    needs_labs!();
    let job = |devices| listing(Lab::of(2).rails(2)).param("devices", devices);
    let choices: [(_, &[_]); 5] = [
        (listing(Lab::of(2).rails(2)), &["10.88.0", "10.88.1"]),
        (job("rail1"), &["10.88.1"]),
        (job("m*, rail0"), &["10.88.0", "10.89.0"]),
        (job("10.88.1.0/24"), &["10.88.1"]),
        (job("^lo,rail*"), &["10.89.0"]),
    ];
    for (job, subnets) in choices {
        let outcome = job.run();
        for (rank, host) in [(0, 1), (3, 2)] {
            let listeners = listeners(&outcome, rank);
            let mut addresses: Vec<_> = listeners.iter().map(|(address, _)| *address).collect();
            addresses.sort();
            let expected = subnets.iter().map(|subnet| format!("{subnet}.{host}"));
            assert_eq!(addresses, Vec::from_iter(expected), "{outcome}");
        }
    }
}

/// The ranges have no more ports than a host has ranks.
#[test]
fn ranks_listen_within_the_port_range() {
    needs_labs!();
    let job = || listing(Lab::of(2).rails(2));
    let outcomes = at_once([
        job().param("tcp_port_range", "7100-7101"),
        job().env("UCX_TCP_PORT_RANGE", "7200-7201"),
    ]);
    assert_ports_within(&outcomes[0], 7100..=7101);
    assert_ports_within(&outcomes[1], 7200..=7201);
}

#[test]
fn an_exhausted_port_range_is_named() {
    needs_labs!();
    let job = listing(Lab::of(2)).param("tcp_port_range", "7100");
    job.clone().ranks(2).passes();
    let outcome = job.run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["tcp_port_range"]);
}

#[test]
fn hosts_without_a_path_between_them_say_so() {
    needs_labs!();
    let job = all_to_all(
        Lab::of(2)
            .rails(2)
            .after("netns-hosts on h2 ip address flush dev rail0")
            .after("ip address flush dev rail1"),
    );
    let outcome = impatient(job).ranks(2).run();
    assert!(outcome.failed(), "{outcome}");
    outcome.assert_says(&["lost rank", "on link tcp", "cannot connect to 10.88."]);
}

//! What the schedules cost on clusters that are too large to run, against each algorithm's known bound.

use std::collections::HashSet;

use crate::collective::algorithms::{self, Setting};
use crate::collective::call::{Routine, Routine::*, Shape};
use crate::collective::common::{LEAST_CAPACITY, MOST_CAPACITY};
use crate::collective::layout::Layout;
use crate::collective::schedule::{Area, Schedule, Step};

const SEATS: usize = 128;
const SHORT: usize = 8;
const LONG: usize = 4 << 20;
const ROOT: usize = 5;

fn log(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

fn schedule(layout: &Layout, capacity: usize, routine: Routine, len: usize) -> Schedule {
    let root = if routine.has_root() {
        ROOT % layout.size
    } else {
        0
    };
    let reduces = matches!(
        routine,
        Reduce | Allreduce | Scan | Exscan | ReduceScatterBlock
    );
    let shape = Shape {
        width: if reduces { 8 } else { 1 },
        ..Shape::new(routine, root, if routine == Barrier { 0 } else { len })
    };
    let is_crowded = layout.is_crowded;
    algorithms::schedule(
        Setting {
            layout,
            capacity,
            is_crowded,
        },
        shape,
        None,
    )
}

/// One member's.
#[derive(Debug, Default)]
struct Cost {
    rounds: usize,
    sends: usize,
    receives: usize,
    most_under_way: usize,
    posts_read: usize,
    /// The bytes to other hosts and from them, and whether there is any such message.
    sent: usize,
    received: usize,
    leaves_host: bool,
}

fn cost(layout: &Layout, capacity: usize, routine: Routine, len: usize) -> Cost {
    let (mut cost, mut posts, mut under_way) = (Cost::default(), HashSet::new(), 0);
    for mut step in schedule(layout, capacity, routine, len).steps {
        let is_remote = step
            .peer()
            .is_some_and(|peer| layout.locate(peer).0 != layout.host);
        under_way += usize::from(step.peer().is_some());
        cost.most_under_way = cost.most_under_way.max(under_way);
        cost.leaves_host |= is_remote;
        match &step {
            Step::Send { bytes, .. } => {
                (cost.sends, cost.sent) = (
                    cost.sends + 1,
                    cost.sent + bytes.len * usize::from(is_remote),
                )
            }
            Step::Receive { into, .. } => {
                (cost.receives, cost.received) = (
                    cost.receives + 1,
                    cost.received + into.len * usize::from(is_remote),
                )
            }
            Step::Await(all) => (cost.rounds, under_way) = (cost.rounds + 1, under_way - all.len()),
            _ => {}
        }
        posts.extend(step.spans_mut().filter_map(|span| match span.area {
            Area::Posted { seat, slot, .. } => Some((seat, slot)),
            _ => None,
        }));
    }
    Cost {
        posts_read: posts.len(),
        ..cost
    }
}

/// The first members of the first, a middle and the last host: of 1,024 full hosts, and of 1,000 unequal ones.
fn sample_hosts() -> Vec<Layout> {
    let full = Vec::from_iter((0..1024).flat_map(|host| [host; SEATS]));
    let unequal =
        Vec::from_iter((0..1000).flat_map(|host| vec![host; SEATS - host as usize * 7 % 60]));
    let samples = |hosts: &[u32]| {
        let first = |host| Layout::on_hosts(hosts, hosts.partition_point(|&other| other < host));
        [0, 421, hosts[hosts.len() - 1]].map(first)
    };
    [samples(&full), samples(&unequal)].concat()
}

fn costs_on_host(first: &Layout, capacity: usize, routine: Routine, len: usize) -> Vec<Cost> {
    let member = |seat| {
        let mut layout = first.clone();
        (layout.rank, layout.seat) = (first.rank + seat, seat);
        cost(&layout, capacity, routine, len)
    };
    (0..first.seats()).map(member).collect()
}

/// The bytes that leave the host, and those that enter it.
fn traffic(first: &Layout, capacity: usize, routine: Routine, len: usize) -> (usize, usize) {
    let add = |(sent, received), cost: &Cost| (sent + cost.sent, received + cost.received);
    costs_on_host(first, capacity, routine, len)
        .iter()
        .fold((0, 0), add)
}

#[test]
fn in_a_short_call_one_member_speaks_for_its_host_in_logarithmic_rounds() {
    for first in sample_hosts() {
        let depth = log(first.hosts());
        for routine in [Barrier, Broadcast, Reduce, Allreduce, Gather, Scatter] {
            let costs = costs_on_host(&first, MOST_CAPACITY, routine, SHORT);
            assert_eq!(
                costs
                    .iter()
                    .filter(|cost| cost.sends + cost.receives > 0)
                    .count(),
                1,
                "{routine:?}"
            );
            let most_posts = if routine == Gather {
                SEATS
            } else {
                3 * Layout::FLAT
            };
            for cost in costs {
                assert!(
                    cost.rounds <= depth + 1 && cost.sends.max(cost.receives) <= 2 * depth,
                    "{routine:?}: {cost:?}"
                );
                assert!(cost.posts_read <= most_posts, "{routine:?}: {cost:?}");
            }
        }
    }
}

#[test]
fn without_a_board_a_short_call_still_goes_host_by_host() {
    for first in sample_hosts() {
        for routine in [Barrier, Broadcast, Reduce, Allreduce, Gather, Scatter] {
            let costs = costs_on_host(&first, 0, routine, SHORT);
            assert_eq!(
                costs.iter().filter(|cost| cost.leaves_host).count(),
                1,
                "{routine:?}"
            );
            for cost in costs {
                assert!(
                    cost.rounds <= log(first.hosts()) + log(SEATS),
                    "{routine:?}: {cost:?}"
                );
                assert!(
                    cost.sends.max(cost.receives) <= 2 * log(first.hosts()) + 3 * Layout::FLAT,
                    "{routine:?}: {cost:?}"
                );
            }
        }
    }
}

#[test]
fn a_short_broadcast_is_one_message_whatever_its_length() {
    let receiver = Layout::on_hosts(&[0, 1], 0);
    for len in [1, 64, 100, 5000] {
        assert_eq!(cost(&receiver, 0, Broadcast, len).receives, 1, "{len}");
    }
}

#[test]
fn a_long_reduction_moves_about_twice_its_length_for_each_host() {
    for first in sample_hosts() {
        // Beyond a power of two, a host does the work of a second one at the lowest level.
        let most = LONG / 4
            * if first.hosts().is_power_of_two() {
                9
            } else {
                13
            };
        for (routine, capacity) in [
            (Allreduce, MOST_CAPACITY),
            (Allreduce, 0),
            (Reduce, MOST_CAPACITY),
        ] {
            let (sent, received) = traffic(&first, capacity, routine, LONG);
            assert!(
                sent.max(received) <= most,
                "{routine:?} with {capacity}: {sent}, {received}"
            );
        }
    }
}

#[test]
fn a_long_broadcast_enters_a_host_once_and_leaves_it_about_once() {
    for first in sample_hosts() {
        for capacity in [0, MOST_CAPACITY] {
            let (sent, received) = traffic(&first, capacity, Broadcast, LONG);
            assert_eq!(received, if first.host == 0 { 0 } else { LONG });
            assert!(sent <= LONG + LONG / 8, "{sent}");
        }
    }
}

#[test]
fn each_block_of_an_allgather_enters_a_host_once() {
    for first in sample_hosts() {
        let costs = costs_on_host(&first, MOST_CAPACITY, Allgather, SHORT);
        let received = costs.iter().map(|cost| cost.received).sum::<usize>();
        assert!(
            (first.size - first.seats()..=first.size).contains(&(received / SHORT)),
            "{received}"
        );
        assert!(
            costs
                .iter()
                .all(|cost| cost.rounds <= log(first.hosts()) + 1)
        );
    }
}

#[test]
fn the_root_of_a_gather_or_a_scatter_moves_each_block_once() {
    for first in sample_hosts().iter().filter(|first| first.host == 0) {
        for len in [SHORT, 64 << 10] {
            let remote = (first.size - first.seats()) * len;
            assert_eq!(traffic(first, MOST_CAPACITY, Gather, len), (0, remote));
            assert_eq!(traffic(first, MOST_CAPACITY, Scatter, len), (remote, 0));
        }
    }
}

#[test]
fn a_scan_and_a_short_all_to_all_take_one_message_for_each_bit_of_a_rank() {
    for layout in sample_hosts() {
        let depth = log(layout.size);
        for (routine, message) in [
            (Scan, SHORT),
            (Exscan, SHORT),
            (Alltoall, layout.size / 2 * SHORT),
        ] {
            let cost = cost(&layout, MOST_CAPACITY, routine, SHORT);
            assert!(
                cost.rounds.max(cost.sends).max(cost.receives) <= depth,
                "{routine:?}: {cost:?}"
            );
            assert!(cost.sent <= depth * message, "{routine:?}: {cost:?}");
        }
    }
}

#[test]
fn a_long_all_to_all_sends_each_block_once_and_few_at_a_time() {
    for layout in sample_hosts() {
        let cost = cost(&layout, MOST_CAPACITY, Alltoall, 64 << 10);
        assert_eq!([cost.sends, cost.receives], [layout.size - 1; 2]);
        assert!(cost.most_under_way <= 256, "{cost:?}");
    }
}

#[test]
fn the_posts_of_a_schedule_fit_the_board_and_all_of_a_host_count_the_same_slots() {
    let routines = [
        Barrier,
        Broadcast,
        Reduce,
        Allreduce,
        Scan,
        Gather,
        Scatter,
        Allgather,
        Alltoall,
        ReduceScatterBlock,
    ];
    for (seats, hosts) in [
        (2, 1),
        (3, 1),
        (16, 1),
        (31, 1),
        (SEATS, 1),
        (2, 2),
        (7, 3),
        (31, 2),
    ] {
        let hosts = Vec::from_iter((0..hosts).flat_map(|host| vec![host; seats]));
        for (capacity, is_crowded) in [LEAST_CAPACITY, MOST_CAPACITY]
            .into_iter()
            .flat_map(|it| [(it, false), (it, true)])
        {
            let layouts = [0, 1, ROOT % seats, seats - 1]
                .map(|rank| Layout::on_hosts(&hosts, rank).crowded(is_crowded));
            for routine in routines {
                let most = if routine.is_elementwise() {
                    2 * capacity
                } else {
                    4 * capacity / seats
                };
                for len in (0..)
                    .map(|power| SHORT * 3usize.pow(power))
                    .take_while(|&len| len <= most)
                {
                    let schedules = layouts
                        .each_ref()
                        .map(|layout| schedule(layout, capacity, routine, len));
                    for &Schedule { window, slots, .. } in &schedules {
                        assert!(
                            window <= capacity && slots == schedules[0].slots,
                            "{routine:?} of {len} on {seats} of {} ranks, crowded {is_crowded}: {window} of {capacity}, {slots} slots",
                            hosts.len()
                        );
                    }
                }
            }
        }
    }
}

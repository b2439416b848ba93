//! What random epochs cannot show: costs, waits, refusals and losses.

use std::sync::Arc;

use rucx_params::LinkKind;

use super::accesses::update;
use super::world::{Call, FLUSH, LOCAL_FLUSH, Order, Path, UNLOCK, World};
use crate::datatype::{Plan, Shape};
use crate::fuzzing::memory::SUM;
use crate::link::sim::{Conditions, DETECTION};
use crate::link::{Buffered, Lane};
use crate::memory::LockMode::{self, Exclusive, Shared};
use crate::proto::window::Action::{Accumulate, CompareSwap, Fetch, Get, Put, Read};
use crate::proto::window::Signal;
use crate::simulation::harness::TICK;
use crate::sys::heap;
use crate::types::completion::Status;

/// Far more than a lane holds.
const LONG: usize = 200_000;

/// A static window of `len` bytes, and the paths of `N` origins to a further rank's part of it.
fn origins<const N: usize>(conditions: Conditions, len: usize) -> (World, [Path; N]) {
    let mut world = World::new(N + 1, conditions, 1);
    let window = world.open(len, None);
    let path = |origin| Path {
        window,
        origin,
        target: N,
    };
    (world, std::array::from_fn(path))
}

/// TCP, shared memory, and verbs.
fn each_link() -> [Conditions; 3] {
    [(None, None), (Some(0.0), None), (None, Some(0.0))].map(|(denial, rdma_failure)| Conditions {
        denial,
        rdma_failure,
        ..Conditions::default()
    })
}

fn is_all(bytes: &[u8], expected: u8) -> bool {
    bytes.iter().all(|&byte| byte == expected)
}

impl World {
    fn hold(&mut self, path: Path, mode: LockMode) {
        self.lock(path, mode);
        let flush = self.synchronise(path, FLUSH);
        self.settle();
        assert!(self.is_done(flush));
    }

    /// Starts a whole epoch, and returns its access and its unlock.
    fn epoch(&mut self, path: Path, mode: LockMode, order: &Order) -> [Call; 2] {
        self.lock(path, mode);
        [self.access(path, order), self.synchronise(path, UNLOCK)]
    }

    fn frames_sent(&mut self, path: Path) -> u64 {
        let peer = self.sim.endpoint(path.origin, path.target);
        let link = self.sim.engines[path.origin].link();
        link.marks(peer, Lane::buffered(LinkKind::Tcp, 0)).accepted
    }
}

#[test]
fn a_lock_a_short_access_and_an_unlock_are_one_frame_and_one_answer() {
    let (mut world, [path]) = origins(Conditions::default(), 8);
    for (action, frames) in [Put, Get, Accumulate, Fetch].into_iter().zip(1..) {
        let [_, unlock] = world.epoch(path, Exclusive, &Order::new(action, 0, 8));
        world.settle();
        assert!(world.is_done(unlock));
        assert_eq!(world.memory(path), [1; 8]);
        let sent = [path, path.reversed()].map(|path| world.frames_sent(path));
        assert_eq!(sent, [frames; 2], "{action:?}");
    }
}

#[test]
fn a_channel_that_waits_for_a_lock_holds_up_no_other_window_and_little_of_its_targets_memory() {
    const LEN: usize = 1_000_000;
    for (action, piece) in [(Put, LEN), (Put, 1000), (Fetch, LEN)] {
        let (mut world, [holder, waiter]) = origins(Conditions::default(), LEN);
        let window = world.open(8, None);
        world.hold(holder, Exclusive);
        world.lock(waiter, Exclusive);
        for at in (0..LEN).step_by(piece) {
            world.access(waiter, &Order::new(action, at, piece));
        }
        let unlock = world.synchronise(waiter, UNLOCK);
        heap::start_counting();
        world.settle();
        assert!(heap::peak() < LEN / 4, "{} bytes", heap::peak());

        let [_, other] = world.epoch(Path { window, ..waiter }, Exclusive, &Order::new(Put, 0, 8));
        world.settle();
        assert!(world.is_done(other) && is_all(world.memory(waiter), 0));
        assert_eq!(world.status(unlock), &Status::InProgress);
        assert_eq!(world.blocker(waiter), Some(holder.origin as u64));

        world.synchronise(holder, UNLOCK);
        world.settle();
        assert!(world.is_done(unlock) && is_all(world.memory(waiter), 1));
        assert_eq!(world.blocker(waiter), None);
    }
}

#[test]
fn a_long_get_is_read_before_its_unlock_passes_the_lock_on() {
    for conditions in each_link() {
        let (mut world, [reader, writer]) = origins(conditions, LONG);
        world.hold(reader, Shared);
        let [_, written] = world.epoch(writer, Exclusive, &Order::new(Put, LONG - 8, 8));
        world.settle();
        let get = world.access(reader, &Order::new(Get, 0, LONG));
        world.synchronise(reader, UNLOCK);
        world.settle();
        assert!(world.is_done(get) && is_all(world.result(get), 0));
        assert!(world.is_done(written));
        assert_eq!(world.memory(writer)[LONG - 8..], [1; 8]);
    }
}

#[test]
fn a_reader_is_not_kept_for_good_behind_a_waiting_writer() {
    let (mut world, [holder, writer, reader]) = origins(Conditions::default(), 8);
    world.hold(holder, Shared);
    let [_, written] = world.epoch(writer, Exclusive, &Order::new(Put, 0, 8));
    world.settle();
    let [get, read] = world.epoch(reader, Shared, &Order::new(Get, 0, 8));
    world.settle();
    assert!(world.is_done(read));
    assert_eq!(world.result(get), [0; 8]);
    assert_eq!(world.status(written), &Status::InProgress);
    world.synchronise(holder, UNLOCK);
    world.settle();
    assert!(world.is_done(written));
}

#[test]
fn a_lost_holder_fails_those_who_wait_for_its_lock_and_those_who_come_later() {
    for conditions in each_link() {
        let (mut world, [holder, first, second]) = origins(conditions, LONG);
        world.hold(holder, Exclusive);
        let [_, put] = world.epoch(first, Exclusive, &Order::new(Put, 0, LONG));
        let [get, read] = world.epoch(second, Shared, &Order::new(Get, 0, LONG).by_token());
        world.settle();
        world.sim.network.borrow_mut().cut(0, 3);
        world.step(DETECTION, &[3]);
        world.settle();
        let [_, later] = world.epoch(first, Shared, &Order::new(Accumulate, 0, 8));
        world.settle();
        for call in [put, get, read, later] {
            assert_eq!(
                world.failure(call),
                "rank 3 cannot grant the lock of its window: it has lost rank 0, which holds that"
            );
        }
        assert!(is_all(world.memory(holder), 0));
    }
}

#[test]
fn a_lost_reader_fails_only_writers() {
    let (mut world, [holder, writer, reader]) = origins(Conditions::default(), 8);
    world.hold(holder, Shared);
    world.sim.network.borrow_mut().cut(0, 3);
    world.step(DETECTION, &[3]);
    let [_, written] = world.epoch(writer, Exclusive, &Order::new(Put, 0, 8));
    let [_, read] = world.epoch(reader, Shared, &Order::new(Get, 0, 8));
    world.settle();
    assert!(world.is_done(read) && world.failure(written).contains("lost rank 0"));
}

#[test]
fn a_lost_waiter_writes_nothing_and_keeps_nobody_from_the_lock() {
    let (mut world, [holder, lost, next]) = origins(Conditions::default(), 8);
    world.hold(holder, Exclusive);
    world.lock(lost, Exclusive);
    world.access(lost, &Order::new(Put, 0, 8));
    world.settle();
    let [get, read] = world.epoch(next, Exclusive, &Order::new(Get, 0, 8));
    world.sim.network.borrow_mut().cut(1, 3);
    world.step(DETECTION, &[3]);
    world.synchronise(holder, UNLOCK);
    world.settle();
    assert!(world.is_done(read));
    assert_eq!(world.result(get), [0; 8]);
}

#[test]
fn a_lost_target_fails_the_flush_and_all_that_follows() {
    for conditions in each_link() {
        let (mut world, [path]) = origins(conditions, 2 * LONG);
        world.hold(path, Shared);
        let mut calls = vec![
            world.access(path, &Order::new(Get, 0, LONG).by_token()),
            world.access(path, &Order::new(Put, LONG, LONG).by_token()),
            world.synchronise(path, FLUSH),
        ];
        world.sim.network.borrow_mut().cut(0, 1);
        world.step(DETECTION, &[0]);
        world.settle();
        calls.push(world.access(path, &Order::new(Put, 0, 8).by_token()));
        calls.push(world.synchronise(path, UNLOCK));
        for call in calls {
            assert!(world.failure(call).starts_with("lost rank 1"));
        }
        assert!(world.take_signal(path.reversed(), Signal::Post).is_err());
    }
}

#[test]
fn an_access_outside_the_window_writes_nothing_and_fails_only_the_next_synchronisation() {
    const LEN: usize = 30_000;
    let element = Shape::Blocks {
        offset: 0,
        len: 8,
        count: 1,
        stride: 0,
    };
    let spread = Arc::new(Plan::new(&[element], 16));
    let sum = |order| Order {
        update: update(SUM, 8),
        ..order
    };
    let mut orders = vec![Order::new(CompareSwap, LEN - 7, 8)];
    for len in [8, LEN / 2] {
        // Only the last byte of each is outside, or the first.
        let at = LEN - len + 1;
        orders.extend([Put, Get, Read].map(|action| Order::new(action, at, len)));
        orders.extend([Accumulate, Fetch].map(|action| sum(Order::new(action, at, len))));
        orders.push(Order::new(Put, usize::MAX, len));
        orders.push(Order {
            plan: Some(spread.clone()),
            ..Order::new(Put, LEN - 2 * len + 9, len)
        });
    }
    // The dynamic window lacks just one byte.
    let regions = [0..LEN - 4, LEN - 4..LEN, LEN + 1..LEN + 100];
    for conditions in each_link() {
        let (mut world, [fixed]) = origins(conditions, LEN);
        let window = world.open(LEN + 100, Some(&regions));
        for path in [fixed, Path { window, ..fixed }] {
            for order in &orders {
                world.tries_short_cuts ^= true;
                world.access(path, order);
                world.access(path, &Order::new(Accumulate, 1, 2));
                let refused = world.synchronise(path, FLUSH);
                let get = world.access(path, &Order::new(Read, 0, 4));
                let clean = world.synchronise(path, FLUSH);
                (0..100).for_each(|_| world.step(5 * TICK, &[0, 1]));
                let start = format!("rank 1 refused an access to {} bytes", order.len);
                assert!(world.failure(refused).starts_with(&start));
                assert!(world.is_done(clean));
                assert_eq!(world.result(get), [0, 1, 1, 0]);
                world.memory(path)[1..3].fill(0);
                assert!(is_all(world.memory(path), 0), "{:?}", order.action);
            }
        }
    }
}

#[test]
fn a_refused_fetch_that_has_a_token_fails_alone() {
    let (mut world, [path]) = origins(Conditions::default(), LONG);
    world.memory(path).fill(7);
    for (action, len) in [(Get, 8), (Get, LONG), (Fetch, 8), (Fetch, LONG)] {
        let refused = world.access(path, &Order::new(action, LONG - len + 1, len).by_token());
        let sound = world.access(path, &Order::new(Get, 0, 8).by_token());
        let flush = world.synchronise(path, FLUSH);
        world.settle();
        assert!(world.failure(refused).contains("outside"));
        assert!(world.is_done(flush) && is_all(world.memory(path), 7));
        assert_eq!(world.result(sound), [7; 8]);
    }
}

#[test]
fn a_refusal_that_a_local_flush_has_reported_hides_no_later_one() {
    let (mut world, [path]) = origins(Conditions::default(), 8);
    for closing in [LOCAL_FLUSH, FLUSH] {
        world.access(path, &Order::new(Put, 8, 8));
        world.settle();
        let flush = world.synchronise(path, closing);
        world.settle();
        assert!(!closing.is_remote || world.failure(flush).contains("outside"));
    }
}

#[test]
fn a_region_that_is_detached_during_an_access_is_touched_no_more() {
    for action in [Put, Get, Fetch] {
        let (mut world, [fixed]) = origins(Conditions::default(), 8);
        let window = world.open(LONG, Some(std::slice::from_ref(&(0..LONG))));
        let path = Path { window, ..fixed };
        let access = world.access(path, &Order::new(action, 0, LONG));
        let flush = world.synchronise(path, FLUSH);
        (0..4).for_each(|_| world.step(5 * TICK, &[0, 1]));
        world.detach(path, 0);
        world.memory(path).fill(7);
        world.settle();
        assert!(world.failure(flush).contains("outside"));
        assert!(is_all(world.memory(path), 7) && !world.result(access).contains(&7));
    }
}

#[test]
fn closing_a_window_cancels_what_is_under_way_and_leaves_the_others_open() {
    for conditions in each_link() {
        let (mut world, [path]) = origins(conditions, 2 * LONG);
        let window = world.open(8, None);
        world.hold(path, Exclusive);
        let calls = [
            world.access(path, &Order::new(Fetch, 0, 8).by_token()),
            world.access(path, &Order::new(Get, 8, LONG - 8).by_token()),
            world.access(path, &Order::new(Put, LONG, LONG).by_token()),
            world.synchronise(path, UNLOCK),
        ];
        world.close(path.window, path.origin);
        let [_, other] = world.epoch(Path { window, ..path }, Shared, &Order::new(Put, 0, 8));
        world.settle();
        for call in calls {
            assert_eq!(world.status(call), &Status::Cancelled);
        }
        assert!(world.is_done(other));
    }
}

#[test]
fn a_cancelled_put_frees_no_buffer_that_the_link_holds() {
    let conditions = Conditions {
        gathering: 0.9,
        ..Conditions::default()
    };
    for order in [
        Order::new(Put, 0, LONG),
        Order::new(Put, 0, LONG).by_token(),
    ] {
        let (mut world, [path]) = origins(conditions, LONG);
        let put = world.access(path, &order);
        world.synchronise(path, FLUSH);
        world.close(path.window, path.origin);
        world.settle();
        assert_eq!(world.status(put), &Status::Cancelled);
        assert!(world.memory(path).iter().all(|&byte| byte <= 1));
    }
}

#[test]
fn a_target_that_closes_its_window_is_touched_no_more() {
    for action in [Put, Get, Fetch] {
        let (mut world, [path]) = origins(Conditions::default(), LONG);
        let access = world.access(path, &Order::new(action, 0, LONG).by_token());
        (0..4).for_each(|_| world.step(5 * TICK, &[0, 1]));
        world.close(path.window, path.target);
        world.memory(path).fill(7);
        world.settle();
        world.close(path.window, path.origin);
        world.settle();
        assert_ne!(world.status(access), &Status::InProgress);
        assert!(is_all(world.memory(path), 7) && !world.result(access).contains(&7));
    }
}

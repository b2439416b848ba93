//! The public interface, on real links.

#![forbid(unsafe_code)]

mod active;
mod closing;
mod dialling;
mod event_loop;
mod examples;
mod failure;
mod futures;
mod listener;
mod memory;
mod messages;
mod requests;
mod streams;
mod tags;

use std::panic::resume_unwind;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use rucx::{Endpoint, Error, Link, Outcome, Request, Status, Worker};

const HANG: Duration = Duration::from_secs(120);

/// Fails a test that hangs.
fn bounded(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = channel::<()>();
    let test = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_ne!(
        ended.recv_timeout(HANG),
        Err(RecvTimeoutError::Timeout),
        "it hangs"
    );
    test.join().unwrap_or_else(|panic| resume_unwind(panic));
}

fn is_by_verbs() -> bool {
    std::env::var_os("MPITEST_TOPOLOGY").is_some_and(|name| name == "verbs")
}

fn worker(link: Link, more: &[(&str, &str)]) -> Worker {
    let device = if link == Link::Verbs { "rxe0" } else { "lo" };
    // Regions are mapped only where shm is allowed.
    let link = match link {
        Link::Loopback => "self,shm".to_owned(),
        _ => link.to_string(),
    };
    Worker::with_parameters(&[&[("tls", &*link), ("devices", device)], more].concat()).unwrap()
}

/// A worker, and its endpoint of the other one.
#[derive(Clone)]
struct Side {
    worker: Worker,
    peer: Endpoint,
}

/// Two workers, or one for [`Link::Loopback`].
fn pair(link: Link, more: &[(&str, &str)]) -> [Side; 2] {
    let first = worker(link, more);
    let second = match link {
        Link::Loopback => first.clone(),
        _ => worker(link, more),
    };
    [(&first, &second), (&second, &first)].map(|(worker, other)| Side {
        worker: worker.clone(),
        peer: worker.connect(other.address()).unwrap(),
    })
}

/// Runs a test on each link, and checks that the first side's data went that way. Verbs
/// needs an adapter, so it takes the others' place with `MPITEST_TOPOLOGY=verbs`.
fn on_each_link(more: &'static [(&str, &str)], test: fn(&Side, &Side)) {
    for &link in Link::ALL
        .iter()
        .filter(|&&link| (link == Link::Verbs) == is_by_verbs())
    {
        bounded(move || {
            let [first, second] = pair(link, more);
            test(&first, &second);
            assert_eq!(first.peer.link(), Some(link));
            let closes = [first.worker.close(), second.worker.close()];
            for close in &closes {
                drive(&[&first, &second], close);
            }
            assert!(matches!(closes[0].status(), Status::Done(_)));
        });
    }
}

/// Makes progress on all sides until the request has ended.
fn drive<B: Send + 'static>(sides: &[&Side], request: &Request<B>) {
    drive_until(sides, || request.status() != Status::InProgress);
}

fn drive_until(sides: &[&Side], mut is_over: impl FnMut() -> bool) {
    while !is_over() {
        sides.iter().for_each(|side| _ = side.worker.progress());
    }
}

/// Makes progress on all sides until the request has ended, and takes its result.
fn finish<B: Send + 'static>(sides: &[&Side], request: Request<B>) -> (Result<Outcome, Error>, B) {
    drive(sides, &request);
    request.wait()
}

/// Runs a test on each link that joins two workers.
fn between_workers(test: fn(Link)) {
    let links: &[_] = if is_by_verbs() {
        &[Link::Verbs]
    } else {
        &[Link::Shm, Link::Tcp]
    };
    links.iter().for_each(|&link| bounded(move || test(link)));
}

/// Runs `work` while another thread makes progress for `side`.
fn beside<R>(side: &Side, work: impl FnOnce() -> R) -> R {
    let (working, ended) = channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                side.worker.wait(Duration::from_millis(1));
            }
        });
        let _working = working;
        work()
    })
}

fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{Identity, IdleHook, Worker};
use crate::datatype::Buffer;
use crate::sys::lock::Threading;
use crate::types::completion::{Completion, CompletionHandler, SendMode, Status, Token, Waiter};
use crate::types::envelope::{Envelope, Message, Pattern};

/// Counts the ends of its operations.
#[repr(C)]
struct Owner {
    completion: Completion,
    by_function: AtomicUsize,
    by_handler: AtomicUsize,
}

impl Owner {
    fn new() -> Self {
        Self {
            completion: Completion::new(Self::on_end),
            by_function: AtomicUsize::new(0),
            by_handler: AtomicUsize::new(0),
        }
    }

    unsafe fn on_end(completion: NonNull<Completion>, status: Status) {
        assert!(matches!(status, Status::Done(_)), "{status:?}");
        // SAFETY: the completion comes first in an owner.
        let owner = unsafe { completion.cast::<Self>().as_ref() };
        owner.by_function.fetch_add(1, Relaxed);
    }

    fn ends(&self) -> [usize; 2] {
        [&self.by_function, &self.by_handler].map(|count| count.load(Relaxed))
    }
}

/// The handler, and the hook, of an owner whose tokens are for one.
#[derive(Clone, Copy)]
struct Shortcut;

impl CompletionHandler for Shortcut {
    unsafe fn try_complete(self, completion: NonNull<Completion>, _: Message) -> bool {
        // SAFETY: the completion comes first in an owner.
        let owner = unsafe { completion.cast::<Owner>().as_ref() };
        owner.by_handler.fetch_add(1, Relaxed);
        true
    }
}

impl IdleHook for Shortcut {
    type Announcement = ();

    fn handler(&self) -> impl CompletionHandler {
        Self
    }

    fn before_sleep(&mut self, _: Duration) -> Option<()> {
        Some(())
    }
}

/// Posts a receive with the token, and sends the worker a message for it.
fn receive_from_self(worker: &Worker, token: Token) {
    let own = worker.endpoint_at(1, worker.address()).unwrap();
    let pattern = Pattern::new(1, Some(0), Some(0));
    let started = worker.receive(pattern, Some(own), Buffer::empty(), Some(token));
    assert_eq!(started.finished(), None);
    let envelope = Envelope {
        context: 1,
        source: 0,
        tag: 0,
    };
    worker.send(own, envelope, Buffer::empty(), SendMode::Standard, None);
}

fn wait(worker: &Worker, hook: impl IdleHook, is_over: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    worker.wait_until(hook, || {
        assert!(Instant::now() < deadline, "a completion is missing");
        is_over().then_some(())
    });
}

#[test]
fn each_owner_gets_its_completions_while_only_the_other_polls() {
    let only_self = [("RUCX_TLS".to_owned(), "self".to_owned())];
    let config = rucx_params::resolve(&|_| None, &only_self).unwrap().config;
    let identity = Identity {
        name: 1,
        label: "the worker".to_owned(),
        local_peers: 0,
        warn: |warning| panic!("{warning}"),
    };
    let worker = Worker::new(&config, identity, Threading::CONCURRENT).unwrap();
    let (with_handler, without, waiter) = (Owner::new(), Owner::new(), Waiter::new());
    // SAFETY: each operation ends before the next one starts, and its owner stays in place.
    let (handled, called, waited) = unsafe {
        (
            || Token::for_handler(NonNull::from(&with_handler).cast()),
            || Token::new(NonNull::from(&without).cast()),
            || waiter.token(),
        )
    };

    receive_from_self(&worker, handled());
    wait(&worker, (), || with_handler.ends() != [0, 0]);
    assert_eq!(with_handler.ends(), [1, 0]);

    receive_from_self(&worker, called());
    wait(&worker, Shortcut, || without.ends() != [0, 0]);
    assert_eq!(without.ends(), [1, 0]);

    receive_from_self(&worker, handled());
    wait(&worker, Shortcut, || with_handler.ends() != [1, 0]);
    assert_eq!(with_handler.ends(), [1, 1]);

    receive_from_self(&worker, waited());
    wait(&worker, Shortcut, || waiter.is_done());
    assert!(matches!(waiter.take(), Some(Status::Done(_))));
    assert_eq!(waiter.take(), None);
}

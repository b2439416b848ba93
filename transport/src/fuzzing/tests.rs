//! A seeded run of the harness, and a case for each rule whose breach could do harm.

use super::memory::Form;
use super::peer::*;
use super::script;
use super::session::Session;
use super::windows::WINDOW_LEN;
use crate::link::stream::MAX_FRAME;
use crate::proto::window::Action;
use crate::proto::{Access, Place};
use crate::types::address::Address;
use crate::types::completion::{SendMode, Status};
use crate::types::error::Error;
use crate::types::slab::SlabKey;

const LONG: usize = 100_000;
const PLACE: Place = Place {
    region: SlabKey::from_bits(1 << 32),
    offset: 0,
};

#[test]
fn spoilt_frames_do_no_harm() {
    const SCRIPTS: usize = 4000;
    let (mut done, mut windows) = (0, 0);
    for seed in 0..SCRIPTS {
        let mut input = [0; 1500];
        fastrand::Rng::with_seed(seed as u64).fill(&mut input);
        let (operations, has_written) = std::panic::catch_unwind(|| script::play(&input))
            .unwrap_or_else(|_| panic!("with seed {seed}"));
        (done, windows) = (done + operations, windows + usize::from(has_written));
    }
    assert!(done > 3 * SCRIPTS, "only {done} operations were done");
    assert!(windows > SCRIPTS / 5, "only {windows} windows were written");
}

#[test]
fn spoilt_addresses_and_keys_do_no_harm() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut bytes = Address::of_rank(1).encode();
        bytes.resize_with(random.usize(1..800), || random.u8(..));
        for _ in 0..random.usize(..20) {
            let index = random.usize(..bytes.len().min(64));
            bytes[index] = random.u8(..20);
        }
        super::addresses(&bytes);
    }
}

impl Session {
    fn deliver(&mut self, words: &[u64], payload: usize) {
        self.write_frame(0, &Draft::new(words, payload));
        self.settle();
    }

    fn key(&self, operation: usize) -> u64 {
        self.operations[operation].request.unwrap().0.to_bits()
    }

    /// Writes an RTS of `len` bytes that a receive of `room` matches. Returns the receive's key.
    fn announce(&mut self, form: Form, len: usize, room: usize) -> u64 {
        let receive = self.receive(Some(0), form, room);
        let rts = self.peer.message(RTS, 0, len, 1);
        self.write_frame(0, &rts);
        self.key(receive)
    }

    #[track_caller]
    fn expect_drop(mut self, expected: &str) {
        self.settle();
        match self.loss() {
            Some(Error::Protocol { cause, .. }) => assert_eq!(*cause, expected),
            other => panic!("it was not dropped for that: {other:?}"),
        }
        self.finish();
    }
}

#[test]
fn lengths_past_the_limits_are_refused_before_any_allocation() {
    for len in [MAX_FRAME as u32 + 1, u32::MAX] {
        let mut session = Session::new(1, None);
        session.write(0, &len.to_le_bytes());
        session.settle();
        assert!(session.loss().is_some() && crate::sys::heap::peak() < MAX_FRAME / 4);
    }
    for len in [1 << 30, u64::MAX >> 1] {
        let mut session = Session::new(1, None);
        session.deliver(&[ASK, len], 0);
        session.deliver(&[FIRST, CONTEXT, 0, len, 0, 0, 0], 0);
        session.expect_drop("an eager message without credit");
    }
}

#[test]
fn bytes_for_an_offer_that_is_not_yet_accepted_are_refused() {
    let mut session = Session::new(1, None);
    session.receive(Some(1), Form::Contiguous, 1);
    let receive = session.announce(Form::Contiguous, 10, 10);
    session.write_frame(0, &Draft::data(receive, 0, 10));
    session.write_frame(0, &Draft::data(receive, 0, 1));
    session.expect_drop("bytes for an offer that was not accepted");
}

#[test]
fn bytes_past_the_end_of_a_message_are_refused() {
    for (offset, len) in [(1, LONG), (u64::MAX >> 1, 1)] {
        let mut session = Session::new(1, None);
        let receive = session.announce(Form::Contiguous, LONG, 2 * LONG);
        session.settle();
        session.write_frame(0, &Draft::data(receive, offset, len));
        session.expect_drop("bytes that were not asked for");

        let mut session = Session::new(1, None);
        let place = PLACE;
        session.access(Access::Get { place, len: LONG }, LONG);
        session.deliver(&[FETCHED, 0, offset], len);
        session.expect_drop("bytes that were not asked for");
    }
}

#[test]
fn a_custom_layout_gets_no_byte_twice() {
    for (offset, len) in [(10, 10), (5, 6), (19, 5), (0, 30)] {
        let mut session = Session::new(1, None);
        let receive = session.announce(Form::Custom, 100, 100);
        session.settle();
        session.write_frame(0, &Draft::data(receive, 10, 10));
        session.write_frame(0, &Draft::data(receive, offset, len));
        session.expect_drop("bytes that were not asked for");
    }
}

#[test]
fn direct_copies_are_refused_where_no_address_was_given() {
    const HAS_SHARE: u64 = 1 << 40;
    for case in 0..4 {
        let mut session = Session::new(1, None);
        let send = session.send(SendMode::Standard, Form::Custom, LONG);
        let (send, receive) = (session.key(send), session.announce(Form::Contiguous, 9, 9));
        session.settle();
        let frames: [&[u64]; 4] = [
            &[RESEND, send, 1, 3, 5000],
            &[READ_DONE, send, 1],
            &[CTS, send, 1, 9, 0, HAS_SHARE, 0],
            &[WRITE_DONE, receive, 9],
        ];
        session.deliver(frames[case], 0);
        session.expect_drop("a direct copy that was not offered");
    }
}

#[test]
fn a_send_is_answered_once() {
    for (len, kind) in [(LONG, CTS), (100, MATCHED), (100, DECLINED)] {
        let mut session = Session::new(1, None);
        session.engine.link().is_blocked = true;
        session.access(Access::Put(PLACE), if kind == CTS { 1 } else { 4 * LONG });
        let send = session.send(SendMode::Synchronous, Form::Contiguous, len);
        let answer = [kind, session.key(send), 1, len as u64, 0, 0, 0];
        session.deliver(&answer, 0);
        session.deliver(&answer, 0);
        session.expect_drop("a second answer to one send");
    }
}

#[test]
fn an_early_acknowledgement_frees_no_buffer_that_the_link_holds() {
    let mut session = Session::new(2, None);
    session.engine.link().is_blocked = true;
    let put = session.access(Access::Put(PLACE), LONG);
    for draft in std::mem::take(&mut session.peer.owed) {
        session.write_frame(draft.rail.unwrap(), &draft);
    }
    session.settle();
    assert_eq!(session.operations[put].status, Status::InProgress);
    session.engine.link().is_blocked = false;
    session.settle();
    assert!(matches!(session.operations[put].status, Status::Done(_)));
    session.finish();
}

#[test]
fn a_refused_flush_waits_for_the_buffers_of_earlier_puts() {
    let mut session = Session::new(1, None);
    session.engine.link().is_blocked = true;
    let put = session.access(Access::Put(PLACE), LONG);
    session.detach(put);
    let flush = session.flush();
    session.deliver(&[ACK, 0, 1], 0);
    assert_eq!(session.operations[flush].status, Status::InProgress);
    session.engine.link().is_blocked = false;
    session.settle();
    assert!(matches!(
        session.operations[flush].status,
        Status::Failed(_)
    ));
    session.finish();
}

#[test]
fn a_second_flush_does_not_overtake_the_first() {
    let mut session = Session::new(1, None);
    session.engine.link().is_blocked = true;
    session.access(Access::Put(PLACE), LONG);
    session.flush();
    session.deliver(&[ACK, 0, 0], 0);
    let second = session.flush();
    assert_eq!(session.operations[second].status, Status::InProgress);
    session.finish();
}

#[test]
fn questions_about_credit_do_not_pile_up() {
    let mut session = Session::new(1, None);
    session.engine.link().is_blocked = true;
    (0..30_000).for_each(|_| session.write_frame(0, &Draft::new(&[ASK, 1], 0)));
    session.expect_drop("it asked for credit again before the answer");
}

#[test]
fn tiny_frames_ahead_of_their_turn_count_with_their_bookkeeping() {
    let mut session = Session::new(1, None);
    for sequence in 1..1 << 20 {
        session.write_frame(0, &Draft::new(&[sequence << 32 | FLUSH], 0));
    }
    session.expect_drop("too many frames ahead of their turn");
}

#[test]
fn an_address_with_an_overlong_label_is_malformed() {
    let address = Address::of_rank(1);
    let mut bytes = address.encode();
    // With no interfaces or ports, the label follows its length.
    let length_at = bytes.len() - address.label.len() - 1;
    bytes[length_at] += 200;
    bytes.extend([b'x'; 200]);
    assert_eq!(Address::decode(&bytes), Err(Error::BadAddress));
}

#[test]
fn huge_offers_do_not_overflow_the_statistics() {
    let mut session = Session::new(1, None);
    for _ in 0..3 {
        session.announce(Form::Contiguous, usize::MAX >> 1, 0);
        session.settle();
    }
    assert_eq!(session.loss(), None);
    session.finish();
}

impl Session {
    fn with_window() -> Self {
        let mut session = Self::new(1, None);
        session.open_window(false);
        session
    }

    fn write_window_frame(&mut self, kind: u64, bits: u64, rest: &[u64], payload: usize) {
        let draft = self.peer.window(kind, bits, rest, payload);
        self.write_frame(0, &draft);
    }
}

#[test]
fn requests_that_wait_for_a_lock_do_not_pile_up() {
    let mut session = Session::with_window();
    session.toggle_own_lock();
    session.write_window_frame(BATCH, 1, &[], 0);
    (0..10_000).for_each(|_| session.write_window_frame(BATCH, 0, &[], 0));
    session.expect_drop("too many accesses ahead of their lock");
}

#[test]
fn answers_that_are_not_read_do_not_pile_up() {
    let mut session = Session::with_window();
    session.engine.link().is_blocked = true;
    let reads = [[command(READS, WINDOW_LEN), 0]; 1000];
    session.write_window_frame(BATCH, 0, reads.as_flattened(), 0);
    session.expect_drop("too many unanswered accesses");
}

#[test]
fn bytes_past_the_end_of_a_get_from_a_window_are_refused() {
    for len in [8, WINDOW_LEN] {
        let mut session = Session::with_window();
        session.access_window(Action::Get, Form::Contiguous, len);
        session.write_window_frame(ANSWER, 0, &[], len + 1);
        session.expect_drop("an answer to no question");
    }
}

//! A window between guards: what the program does with it, and what an honest peer would ask of it.

use super::memory::{ControlBlock, Form, Memory, SUM};
use super::peer::*;
use super::script::Script;
use super::session::{Session, WINDOW, Window};
use super::wire::PEER;
use crate::datatype::Buffer;
use crate::memory::{Description, LockMode, RemoteKey, Seat, Update};
use crate::proto::window::{Access, Action, ChannelId, Closing, Signal};
use crate::types::completion::{Started, Status, Token};
use crate::types::envelope::Message;

/// Long enough for a put that is received in place.
pub(super) const WINDOW_LEN: usize = 72_000;
/// The answers that a target keeps for a peer that does not read, in a queue that doubles.
const ANSWERS_HEAP: usize = 30 << 20;

impl Session {
    /// A dynamic one has two regions that touch.
    pub fn open_window(&mut self, is_dynamic: bool) {
        self.allow_heap(WINDOW_LEN + ANSWERS_HEAP);
        let (mut memory, control) = (
            Memory::new(Form::Contiguous, WINDOW_LEN),
            ControlBlock::new(),
        );
        let regions = [0..100, 100..WINDOW_LEN];
        let (exposure, start) = control.expose(memory.range(), is_dynamic.then_some(&regions[..]));
        self.engine.open_window(WINDOW, exposure, 1);
        self.window = Some(Window {
            memory,
            control,
            channel: Some(self.engine.channel(WINDOW, PEER)),
            start,
            holds_own: false,
            holds_peers: false,
            was_written: false,
        });
    }

    /// Takes the lock as a neighbour would, so that the peer's requests wait, or releases it.
    pub fn toggle_own_lock(&mut self) {
        let window = self.window.as_mut().expect("one was opened");
        let (control, seat) = (window.control.get(), Seat::numbered(9).expect("it is low"));
        if std::mem::take(&mut window.holds_own) {
            let _ = control.unlock(LockMode::Exclusive, seat);
        } else {
            window.holds_own = control.try_lock(LockMode::Exclusive, seat);
        }
    }

    /// The action needs one buffer.
    pub fn access_window(&mut self, action: Action, form: Form, len: usize) {
        let Some(channel) = self.window.as_ref().and_then(|window| window.channel) else {
            return;
        };
        let mut memory = Memory::new(form, len);
        let access = Access {
            action,
            update: None,
            offset: 0,
            len: memory.len(),
            plan: None,
        };
        let buffers = match action {
            Action::Get | Action::Read => (Buffer::empty(), Some(memory.buffer())),
            _ => (memory.buffer(), None),
        };
        let token = Some(Token::numbered(self.operations.len()));
        let status = match self.engine.access_window(channel, access, buffers, token) {
            Ok(begun) => (!begun.is_pending).then_some(Status::Done(Message::NONE)),
            Err(error) => Some(Status::Failed(error)),
        };
        self.track(status.map(Started::Finished), memory, false);
    }

    fn synchronise(&mut self, channel: ChannelId, closing: Closing) {
        let token = Some(Token::numbered(self.operations.len()));
        let status = self.engine.synchronise(channel, closing, token).finished();
        let memory = Memory::new(Form::Contiguous, 0);
        self.track(status.map(Started::Finished), memory, false);
    }
}

impl Script<'_> {
    pub fn use_window(&mut self) {
        let (choice, len) = (self.below(32), 1 + self.len());
        let form = self.pick(&[Form::Contiguous, Form::Strided]);
        let action = self.pick(&[Action::Put, Action::Get, Action::Accumulate, Action::Read]);
        let mut closing = Closing {
            is_remote: self.pick(&[false, true]),
            unlocks: false,
            signal: self.pick(&[None, None, Some(Signal::Post), Some(Signal::Fence)]),
        };
        let window = self.session.window.as_mut().expect("one was opened");
        let Some(channel) = window.channel else {
            return;
        };
        match choice {
            0..16 => self.session.access_window(action, form, len),
            16..21 => self.session.synchronise(channel, closing),
            21..26 => {
                closing.unlocks = window.holds_peers;
                window.holds_peers ^= true;
                match closing.unlocks {
                    true => self.session.synchronise(channel, closing),
                    false => (self.session.engine).lock_window(channel, LockMode::Exclusive),
                }
            }
            26..31 => self.session.toggle_own_lock(),
            _ => _ = self.session.close_window(),
        }
    }

    pub fn window_frame(&mut self) -> Draft {
        let has_answer = !self.session.peer.answers.is_empty();
        let (kind, bits, words, payload) = match self.below(64) {
            choice @ 0..24 if has_answer => match self.session.peer.answers.pop_front() {
                Some(Answer::Bytes(len)) if choice < 3 => {
                    (REFUSED, choice as u64 & 1, vec![len as u64, 0, 1], 6)
                }
                Some(Answer::Bytes(len)) => (ANSWER, 0, Vec::new(), len),
                _ => (ANSWER, 1, Vec::new(), 0),
            },
            0..40 => {
                let mut words = Vec::new();
                (0..self.below(5)).for_each(|_| self.add_command(&mut words));
                (BATCH, self.flags(), words, 0)
            }
            40..61 => {
                let (action, total) = (self.action(), 1 + self.len());
                let start = self.pick(&[0, 0, total / 2]);
                let len = (total - start).div_ceil(self.pick(&[1, 1, 2])).min(65_000);
                let len = if action == SWAPS { len.min(16) } else { len };
                let [first, offset] = self.command(action, len, total);
                let words = vec![first | IS_PART, offset, total as u64, start as u64];
                (ACCESS, self.flags(), words, operand_len(action, len))
            }
            61 => (BLOCKED, 0, vec![7], 0),
            62 => (REFUSED, 0, vec![0, 0, 1], 0),
            _ => (KEY, 0, vec![1 << 32; RemoteKey::WORDS], 0),
        };
        self.session.peer.window(kind, bits, &words, payload)
    }

    fn flags(&mut self) -> u64 {
        let (choice, rest) = (self.below(8) as u64, self.byte());
        let is_locked = &mut self.session.peer.is_locked;
        let lock = if *is_locked || choice > 2 { 0 } else { choice };
        let unlocks = (*is_locked || lock > 0) && rest < 60;
        *is_locked = (*is_locked || lock > 0) && !unlocks;
        lock | (u64::from(rest) & (SIGNALS | WANTS_ACK)) | (u64::from(unlocks) * UNLOCKS)
    }

    fn action(&mut self) -> u64 {
        self.pick(&[PUTS, PUTS, GETS, ADDS, FETCH_ADDS, READS, SWAPS, PINS])
    }

    /// Most lie at one end of the window, and many just cross it.
    fn command(&mut self, action: u64, len: usize, total: usize) -> [u64; 2] {
        let slot = self.below(4) as u64;
        let slot = slot * u64::from(self.session.peer.plans >> slot & 1);
        let (code, width) = (self.pick(&[SUM, Update::REPLACE]), self.pick(&[1, 4, 8]));
        let start = self.session.window.as_ref().expect("one was opened").start;
        let reach = total * self.pick(&[1, 1, 2]);
        let edge = self.pick(&[0, 90, WINDOW_LEN.wrapping_sub(reach)]);
        let offset = (start.wrapping_add(edge)).wrapping_add_signed(self.pick(&[0, 0, 1, -1, 20]));
        let first = command(action, len) & !(0xFF << 24) | width << 24;
        [first | u64::from(code) << 16 | slot << 8, offset as u64]
    }

    /// Its operand is whole words, so that those of a plan can be spoilt too.
    fn add_command(&mut self, words: &mut Vec<u64>) {
        match self.below(8) {
            0 => {
                let size = size_of::<Description>();
                words.extend([command(DESCRIBES, size), self.len() as u64]);
            }
            1 | 2 => {
                let slot = 1 + self.below(3) as u64;
                let mut distance = || self.pick(&[16i64, 32, 300, -16]) as u64;
                let plan = [
                    [0, 1, distance(), 2],
                    [4, 2, distance(), 0],
                    [0, 3, distance(), 1],
                    [8, 1, 0, distance()],
                ];
                words.extend([command(DEFINES, size_of_val(&plan)) | slot << 8, 0]);
                words.extend(plan.as_flattened());
                self.session.peer.plans |= 1 << slot;
            }
            _ => {
                let (action, len) = (self.action(), 8 * (1 + self.below(3)));
                words.extend(self.command(action, len, len));
                words.resize(words.len() + operand_len(action, len) / 8, 1);
            }
        }
    }
}

//! Reads any bytes as a series of steps. Most steps send an honest frame and a few spoil one, so
//! that even random bytes get far before the peer is dropped.

use super::memory::Form;
use super::peer::*;
use super::session::Session;
use crate::memory::{Atomic, AtomicOp, Width};
use crate::proto::{Access, Place};
use crate::types::completion::{SendMode, Status};
use crate::types::slab::SlabKey;

const MAX_STEPS: usize = 300;
/// Long enough to be received in place, and to take two fragments.
const LONG: usize = 70_000;
const FORMS: [Form; 3] = [Form::Contiguous, Form::Strided, Form::Custom];
const MODES: [SendMode; 2] = [SendMode::Standard, SendMode::Synchronous];
const PLACE: Place = Place {
    region: SlabKey::from_bits(1 << 32),
    offset: 0,
};

pub(super) struct Script<'a> {
    input: &'a [u8],
    pub session: Session,
    lanes: usize,
    is_closing: bool,
    last_frame: Option<Draft>,
}

/// Returns how many of the operations were done, and whether the peer wrote a window.
pub(super) fn play(input: &[u8]) -> (usize, bool) {
    let Some((&setup, input)) = input.split_first() else {
        return (0, false);
    };
    let lanes = 1 + usize::from(setup & 1);
    let mut script = Script {
        input,
        session: Session::new(lanes, (setup & 2 == 0).then_some(256)),
        lanes,
        is_closing: false,
        last_frame: None,
    };
    if setup & 12 != 0 {
        script.start_everything();
    }
    script.session.register(64);
    script.session.register(LONG);
    // A window may take much heap, so the other scripts keep the tighter bound.
    if setup & 16 != 0 {
        script.session.open_window(setup & 32 != 0);
    }
    let mut steps_left = MAX_STEPS;
    while steps_left > 0 && !script.input.is_empty() {
        script.step();
        steps_left -= 1;
        // A few more steps show what the program finds after the loss.
        if script.session.loss().is_some() {
            steps_left = steps_left.min(8);
        }
    }
    let operations = script.session.operations.iter();
    let done = operations
        .filter(|tracked| matches!(tracked.status, Status::Done(_)))
        .count();
    (done, script.session.finish())
}

impl Script<'_> {
    /// Zero once the input is used up.
    pub fn byte(&mut self) -> u8 {
        self.input.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn len(&mut self) -> usize {
        match self.byte() {
            len @ ..200 => len.into(),
            200..235 => 300 + 20 * usize::from(self.byte()),
            _ => self.pick(&[33_000, 40_000, 65_536, LONG]),
        }
    }

    fn start_everything(&mut self) {
        let session = &mut self.session;
        for (form, tag) in FORMS.into_iter().zip(0..) {
            session.receive(Some(tag), form, 3000);
            session.send(SendMode::Standard, form, 3000);
            session.send(SendMode::Synchronous, form, 100);
        }
        session.receive_block(3, LONG);
        session.send(SendMode::Standard, Form::Contiguous, LONG);
        for len in [100, LONG] {
            session.access(Access::Get { place: PLACE, len }, len);
        }
        self.atomic(Width::Bits64, true);
        self.session.flush();
    }

    fn atomic(&mut self, width: Width, fetches: bool) -> usize {
        let atomic = Atomic {
            op: AtomicOp::Add,
            width,
            operand: 1,
            expected: 0,
        };
        let access = Access::Atomic {
            place: PLACE,
            atomic,
            fetches,
        };
        let len = if fetches { width as usize } else { 0 };
        self.session.access(access, len)
    }

    fn step(&mut self) {
        match self.byte() {
            ..140 => self.send_frame(),
            140..170 if self.session.window.is_some() => self.use_window(),
            140..185 => self.start_operation(),
            185..215 => self.read(),
            215..227 => self.session.run_timers(),
            227..237 => self.session.progress_in_background(),
            237..246 => self.session.engine.link().is_blocked ^= true,
            246..254 => self.disturb(),
            _ => {
                let (rail, len) = (self.below(self.lanes), usize::from(self.byte()));
                let (bytes, rest) = self.input.split_at(len.min(self.input.len()));
                self.input = rest;
                self.session.write(rail, bytes);
            }
        }
    }

    fn read(&mut self) {
        let piece = self.pick(&[1, 5, 76, 1000, 20_000, usize::MAX, usize::MAX, usize::MAX]);
        self.session.engine.link().piece = piece;
        self.session.progress();
    }

    fn start_operation(&mut self) {
        let (form, len, tag) = (self.pick(&FORMS), self.len(), self.below(4) as i32);
        let (choice, place) = (self.below(10), PLACE);
        let operation = match choice {
            0..3 => self.session.receive((tag > 0).then_some(tag), form, len),
            3 => self.session.receive_block(tag, len),
            4 | 5 => {
                let mode = self.pick(&MODES);
                self.session.send(mode, form, len)
            }
            6 => self.session.flush(),
            7 => self.session.access(Access::Put(place), len + 1),
            8 => {
                let len = len + 1;
                self.session.access(Access::Get { place, len }, len)
            }
            _ => {
                let width = self.pick(&[Width::Bits32, Width::Bits64]);
                self.atomic(width, tag > 0)
            }
        };
        if choice >= 7 && self.pick(&[false, true]) {
            self.session.detach(operation);
        }
    }

    fn disturb(&mut self) {
        let (choice, index) = (self.below(8), self.below(2));
        let engine = &mut self.session.engine;
        match choice {
            0 | 1 => self.session.deregister(index),
            2 | 3 => engine.drop_context(CONTEXT),
            4 if !std::mem::replace(&mut self.is_closing, true) => _ = engine.close(None),
            _ => {
                if let Some(rail) = engine.link().rails.get_mut(index) {
                    rail.will_flip = true;
                }
            }
        }
        self.session.collect();
    }

    fn send_frame(&mut self) {
        let mut draft = self.draft();
        let rail = draft.rail.unwrap_or_else(|| self.below(self.lanes));
        let manner = self.byte();
        if self.lanes > 1 && draft.rail.is_none() && manner & 3 != 0 {
            let kind = self.pick(&[WRAPPED, WRAPPED_URGENT]);
            self.session.peer.wrap(&mut draft, rail, kind);
        }
        self.session.write_frame(rail, &draft);
        if manner & 12 != 0 {
            self.read();
        }
        self.last_frame = Some(draft);
    }

    fn draft(&mut self) -> Draft {
        let owed = self.session.peer.owed.len();
        let mut draft = match (self.byte(), &self.last_frame) {
            (252.., Some(last)) => last.clone(),
            (60..230, _) if self.session.window.is_some() => self.window_frame(),
            (..140, _) if owed > 0 => {
                let index = self.below(owed);
                self.session.peer.owed.remove(index)
            }
            _ => self.unprompted(),
        };
        while self.byte() >= 240 {
            self.spoil(&mut draft);
        }
        draft
    }

    fn unprompted(&mut self) -> Draft {
        let (choice, len) = (self.below(70), self.len());
        let (region, small) = (self.below(2), self.below(4) as u64);
        let (region, peer) = (self.session.regions[region], &mut self.session.peer);
        match choice {
            0..8 => peer.message(SHORT, small, len.min(40_000), 0),
            8..18 => peer.message(FIRST, small, len.min(40_000), choice as u64 & 1),
            18..32 => peer.message(RTS, small, len, 1),
            32..42 => peer.access(PUT, region, &[small], len),
            42..49 => peer.access(GET, region, &[small, len as u64 + 1], 0),
            49..57 => {
                let code = (len as u64 % 6) | (small * IS_WIDE);
                peer.access(ATOMIC, region, &[len as u64 & 60, code, 1, 0], 0)
            }
            57..59 => peer.access(FLUSH, region, &[], 0),
            59 => Draft::new(&[PINGS], 0),
            60 => Draft::new(&[ASK, 16 * len as u64], 0),
            61 => Draft::new(&[GRANT, len as u64], 0),
            62 => Draft::new(&[REPLY, small], 0),
            64..68 => peer.stream(STREAM, len.min(30_000)),
            68 => peer.stream(STREAM_END, 0),
            69 => Draft::new(&[STREAM_GRANT, len as u64], 0),
            _ => {
                let kind = self.pick(&[MATCHED, DECLINED, RESEND, DATA, READ_DONE, WRITE_DONE]);
                let (key, len) = (self.key(), len as u64);
                match kind {
                    DATA => Draft::data(key, small, len as usize),
                    _ => Draft::new(&[kind, key, len, small, len], 0),
                }
            }
        }
    }

    /// The key of any operation, whether or not the peer was told of it.
    fn key(&mut self) -> u64 {
        let index = self.below(self.session.operations.len().max(1));
        let request = (self.session.operations.get(index)).and_then(|tracked| tracked.request);
        request.map_or(0, |request| request.0.to_bits())
    }

    fn spoil(&mut self, draft: &mut Draft) {
        let index = self.below(draft.words.len());
        let word = draft.words[index];
        draft.words[index] = match self.below(10) {
            0 => word ^ 1 << self.below(64),
            1 => word.wrapping_add(self.pick(&[1, u64::MAX, 1 << 32])),
            2 => self.pick(&[0, 1, 1 << 22, 1 << 31, 1 << 40, u64::MAX >> 1, u64::MAX]),
            3 => self.len() as u64,
            4 => self.key(),
            5 => u64::from_le_bytes(std::array::from_fn(|_| self.byte())),
            6 => return draft.words[0] = draft.words[0] & !0xFF | self.below(34) as u64,
            7 => return draft.words.resize(1 + self.below(9), 0),
            8 => return draft.payload += 1,
            _ => return draft.payload = self.len(),
        };
    }
}

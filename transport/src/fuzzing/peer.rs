//! The frames that an honest peer would send. They are spelt out in words here, so that any word
//! can be spoilt.

use std::collections::VecDeque;

use crate::link::FRAME_HEAD;
use crate::types::slab::SlabKey;

pub(super) const SHORT: u64 = 1;
pub(super) const FIRST: u64 = 2;
pub(super) const MORE: u64 = 3;
pub(super) const RTS: u64 = 4;
pub(super) const MATCHED: u64 = 5;
pub(super) const DECLINED: u64 = 6;
pub(super) const CTS: u64 = 7;
pub(super) const RESEND: u64 = 8;
pub(super) const DATA: u64 = 9;
pub(super) const READ_DONE: u64 = 10;
pub(super) const WRITE_DONE: u64 = 11;
pub(super) const ASK: u64 = 12;
pub(super) const GRANT: u64 = 13;
pub(super) const REPLY: u64 = 14;
pub(super) const PUT: u64 = 15;
pub(super) const GET: u64 = 16;
pub(super) const ATOMIC: u64 = 17;
pub(super) const FLUSH: u64 = 18;
pub(super) const FETCHED: u64 = 19;
pub(super) const ACK: u64 = 20;
pub(super) const STREAM: u64 = 21;
pub(super) const STREAM_END: u64 = 23;
pub(super) const STREAM_GRANT: u64 = 24;
pub(super) const BATCH: u64 = 27;
pub(super) const ACCESS: u64 = 28;
pub(super) const ANSWER: u64 = 29;
pub(super) const REFUSED: u64 = 30;
pub(super) const KEY: u64 = 31;
pub(super) const BLOCKED: u64 = 32;
pub(super) const WRAPPED: u64 = 0x80;
pub(super) const WRAPPED_URGENT: u64 = 0x81;
pub(super) const ACKNOWLEDGES: u64 = 0x82;
pub(super) const PINGS: u64 = 0x83;

pub(super) const IS_WIDE: u64 = 1 << 8;
pub(super) const FETCHES: u64 = 1 << 9;

// The flags of a request to a window. The two lowest bits ask for its lock.
pub(super) const SIGNALS: u64 = 3 << 2;
pub(super) const UNLOCKS: u64 = 1 << 4;
pub(super) const WANTS_ACK: u64 = 1 << 5;

// The actions of its commands.
pub(super) const PUTS: u64 = 0;
pub(super) const GETS: u64 = 1;
pub(super) const ADDS: u64 = 2;
pub(super) const FETCH_ADDS: u64 = 3;
pub(super) const READS: u64 = 4;
pub(super) const SWAPS: u64 = 5;
pub(super) const DESCRIBES: u64 = 6;
pub(super) const DEFINES: u64 = 7;
pub(super) const PINS: u64 = 8;
pub(super) const IS_PART: u64 = 1 << 7;

pub(super) const CONTEXT: u64 = 5;
const FILLER: u8 = 0xD7;

/// A frame's header, and the length of its payload.
#[derive(Clone)]
pub(super) struct Draft {
    pub words: Vec<u64>,
    pub payload: usize,
    /// The rail, if it must take a certain one.
    pub rail: Option<usize>,
}

impl Draft {
    pub fn new(words: &[u64], payload: usize) -> Self {
        Self {
            words: words.to_vec(),
            payload,
            rail: None,
        }
    }

    pub fn data(receive: u64, offset: u64, len: usize) -> Self {
        Self::new(&[DATA, receive, offset, 0, 0, 0, 0], len)
    }

    /// The bytes on the stream.
    pub fn encode(&self) -> Vec<u8> {
        let len = 8 * self.words.len() + self.payload;
        let header: Vec<_> = self.words.iter().map(|word| word.to_le_bytes()).collect();
        let payload = vec![FILLER; self.payload];
        [&(len as u32).to_le_bytes(), header.as_flattened(), &payload].concat()
    }
}

/// The first word of a command on `len` single bytes without gaps.
pub(super) fn command(action: u64, len: usize) -> u64 {
    (len as u64) << 32 | 1 << 24 | action
}

pub(super) fn operand_len(action: u64, len: usize) -> usize {
    match action {
        PUTS | ADDS | FETCH_ADDS | DEFINES => len,
        SWAPS => 2 * len,
        _ => 0,
    }
}

/// What the engine waits for in a window.
pub(super) enum Answer {
    Bytes(usize),
    Ack,
}

#[derive(Default)]
pub(super) struct Peer {
    /// What the engine waits for.
    pub owed: Vec<Draft>,
    /// The same for the window, where it must come in order.
    pub answers: VecDeque<Answer>,
    /// Whether it has asked for the window's lock, and a bit for each slot that it has sent a plan for.
    pub is_locked: bool,
    pub plans: u8,
    /// The rest of an eager message.
    unsent: usize,
    messages: u64,
    accesses: u64,
    stream_frames: u64,
    window_frames: u64,
    replies: u64,
    serials: u64,
    tickets: [u64; 2],
}

/// The kind and sequence number of the next frame of a series.
fn numbered(kind: u64, next: &mut u64) -> u64 {
    *next += 1;
    (*next - 1) << 32 | kind
}

/// The offsets and lengths of two unequal parts of `len` bytes.
fn parts(len: u64) -> impl Iterator<Item = (u64, usize)> {
    let cut = len / 8;
    let both = [(0, cut as usize), (cut, (len - cut) as usize)];
    both.into_iter().filter(|&(_, len)| len > 0)
}

impl Peer {
    /// The next frame of the series of messages: the start of one, unless another is unfinished.
    pub fn message(&mut self, kind: u64, tag: u64, len: usize, send: u64) -> Draft {
        if self.unsent > 0 {
            let header = [numbered(MORE, &mut self.messages), 0, 0, 0, 0, 0, 0];
            return Draft::new(&header, std::mem::take(&mut self.unsent));
        }
        let first = numbered(kind, &mut self.messages);
        let header = [first, CONTEXT, tag << 32, len as u64, send, 0, 0];
        match kind {
            SHORT => Draft::new(&header[..3], len),
            FIRST => {
                self.unsent = len / 2;
                Draft::new(&header, len - self.unsent)
            }
            _ => Draft::new(&header, 0),
        }
    }

    pub fn access(&mut self, kind: u64, region: SlabKey, rest: &[u64], payload: usize) -> Draft {
        let start = [numbered(kind, &mut self.accesses), region.to_bits()];
        Draft::new(&[&start, rest].concat(), payload)
    }

    pub fn stream(&mut self, kind: u64, payload: usize) -> Draft {
        Draft::new(&[numbered(kind, &mut self.stream_frames)], payload)
    }

    pub fn window(&mut self, kind: u64, bits: u64, rest: &[u64], payload: usize) -> Draft {
        let start = [numbered(kind, &mut self.window_frames), CONTEXT, bits << 32];
        Draft::new(&[&start, rest].concat(), payload)
    }

    pub fn wrap(&mut self, draft: &mut Draft, rail: usize, kind: u64) {
        let wrapper = [self.tickets[rail] << 8 | kind, self.serials];
        draft.words.splice(..0, wrapper);
        self.tickets[rail] += 1;
        self.serials += 1;
    }

    /// Notes the replies to a frame of the engine's.
    pub fn hear(&mut self, rail: usize, mut frame: &[u8]) {
        let (words, _) = frame[..frame.len().min(FRAME_HEAD)].as_chunks();
        let words: Vec<_> = words.iter().copied().map(u64::from_le_bytes).collect();
        let mut words = &words[..];
        if let WRAPPED | WRAPPED_URGENT = words[0] & 0xFF {
            self.owed.push(Draft {
                rail: Some(rail),
                ..Draft::new(&[words[0] & !0xFF | ACKNOWLEDGES], 0)
            });
            (words, frame) = (&words[2..], &frame[16..]);
        }
        match (words[0] & 0xFF, &words[1..]) {
            (FIRST, &[_, _, _, send, ..]) if send != 0 => self.owe(&[MATCHED, send]),
            (RTS, &[_, _, len, send, ..]) => self.owe(&[CTS, send, 1, len, 0, 0, 0]),
            (CTS, &[_, receive, len, ..]) => {
                let data = |(offset, len)| Draft::data(receive, offset, len);
                self.owed.extend(parts(len).map(data));
            }
            (ASK, &[cost]) => {
                self.owe(&[GRANT, cost]);
                self.owe(&[REPLY, 0]);
            }
            (GET, &[_, _, len]) => self.owe_bytes(len),
            (ATOMIC, &[_, _, code, ..]) if code & FETCHES != 0 => {
                self.owe_bytes(if code & IS_WIDE == 0 { 4 } else { 8 });
            }
            (FLUSH, _) => {
                self.owe(&[ACK, self.replies, 0]);
                self.replies += 1;
            }
            (BATCH | ACCESS, &[_, bits, ..]) => {
                self.hear_commands(&frame[24..]);
                (self.answers).extend((bits >> 32 & WANTS_ACK != 0).then_some(Answer::Ack));
            }
            _ => {}
        }
    }

    fn hear_commands(&mut self, mut rest: &[u8]) {
        while let ([first, _, more @ ..], _) = rest.as_chunks::<8>() {
            let first = u64::from_le_bytes(*first);
            let (action, is_part) = (first % IS_PART, first & IS_PART != 0);
            let len = match action {
                GETS if is_part => u64::from_le_bytes(more[0]),
                _ => first >> 32,
            };
            if matches!(action, GETS | READS) {
                let answers = parts(len).map(|(_, len)| Answer::Bytes(len));
                self.answers.extend(answers);
            }
            let taken = (16 << u32::from(is_part)) + operand_len(action, len as usize);
            rest = rest.get(taken..).unwrap_or_default();
        }
    }

    fn owe(&mut self, words: &[u64]) {
        self.owed.push(Draft::new(words, 0));
    }

    fn owe_bytes(&mut self, len: u64) {
        let fetched = |(offset, len)| Draft::new(&[FETCHED, self.replies, offset], len);
        self.owed.extend(parts(len).map(fetched));
        self.replies += 1;
    }
}

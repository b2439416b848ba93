//! Long puts and gets that do without frames: by RDMA, or by a single copy where timing shows that to be faster.
//! The two sides may share the copy of a put.

use rucx_params::LinkKind;
use rustc_hash::FxHashMap;

use super::frame::{Action, Body, Command, Frame, Key, WindowId, back_half};
use super::origin::{Direct, Help, Item, Long, Origin, Timed, Transfers, new_operation};
use crate::link::{Class, Links, Local, Transfer};
use crate::memory::RemoteKey;
use crate::proto::frame::Handled;
use crate::proto::frame::LONG_HEADER;
use crate::proto::peer::{Operation, Operations, Step, Writer};
use crate::proto::select::{Data, Op};
use crate::types::learner::Learner;
use crate::types::slab::SlabKey;
use crate::types::statistics::Protocol;

/// A shorter access is taken to gain too little for the round trip of its key.
const LEAST_TIMED_BITS: u32 = 17;
const TIMED_CLASSES: u32 = 8;
/// Accesses of a class before its first trial.
const PATIENCE: u64 = 16;
/// A single copy must win by so much, since it leaves the window's lines in the wrong cache.
const HANDICAP: f32 = 1.1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Frames,
    /// By the origin's core or adapter.
    Origin,
    /// Each side copies a half. Only a put goes so, since then no peer writes to a buffer that was only lent.
    Both,
}

const WAYS: [Way; 3] = [Way::Frames, Way::Origin, Way::Both];

/// What all channels share of such accesses.
#[derive(Default)]
pub(super) struct Copies {
    pub transfers: Transfers,
    /// For puts and for gets, by power of two.
    learners: FxHashMap<usize, Learner>,
}

impl Origin {
    pub fn on_key(&mut self, key: Option<Key>) -> Handled {
        match self.queue.front_mut() {
            Some(Item::Long(long)) if long.direct == Direct::Asked => {
                long.direct = key.map_or(Direct::Impossible, Direct::Ready);
                long.help = long.help.filter(|_| matches!(key, Some(Key::Address(_))));
            }
            Some(Item::Long(long)) if long.help == Some(Help::Awaited) => {
                long.help = Some(key.map_or(Help::Denied, |_| Help::Given))
            }
            _ => return Err("a key that was not asked for"),
        }
        Ok(())
    }

    pub(super) fn on_transfer(
        &mut self,
        operations: &mut Operations,
        mut long: Box<Long>,
        is_whole: bool,
    ) {
        self.transfers -= 1;
        if is_whole {
            let operation = long.operation.expect("a transfer has one");
            let to = operations[operation].peer.expect("an access has one");
            operations.count_sent(to, (LinkKind::Verbs, Protocol::Rdma), 1, long.command.total);
            operations.settle(operation, 1);
            return;
        }
        // It goes before any synchronisation, and after an access that has begun.
        let has_begun = matches!(self.queue.front(), Some(Item::Long(first)) if first.direct != Direct::Untried);
        (long.direct, self.unsent) = (Direct::Impossible, self.unsent + long.command.total);
        self.queue.insert(has_begun.into(), Item::Long(long));
    }

    /// Moves the first access on, unless it is to go by frames. The key is asked for each time: so the
    /// target has checked the range and the lock, and a region that is gone is never reached.
    pub(super) fn try_direct(
        &mut self,
        out: &mut Writer<impl Links>,
        (window, channel): (WindowId, SlabKey),
        copies: &mut Copies,
    ) -> Option<Step> {
        let &mut Long { direct, help, .. } = Self::first_long(&mut self.queue);
        let is_moved = match direct {
            Direct::Halved { .. } if help == Some(Help::Awaited) => return Some(Step::Idle),
            Direct::Asked => return Some(Step::Idle),
            Direct::Impossible => return None,
            Direct::Untried if !out.has_room(Class::Data, LONG_HEADER + size_of::<u64>()) => {
                return Some(Step::NoRoom);
            }
            Direct::Untried => match self.choose(out, copies) {
                Way::Frames => false,
                way => self.ask_for_key(out, window, way),
            },
            Direct::Ready(Key::Address(address)) if help.is_some() => {
                let is_copied = self.copy(out, address);
                Self::first_long(&mut self.queue).direct = Direct::Halved { is_copied };
                true
            }
            Direct::Ready(Key::Address(address)) => self
                .copy(out, address)
                .then(|| self.end_copy(out, copies))
                .is_some(),
            // If either half is missing, frames bring both.
            Direct::Halved { is_copied } => (is_copied && help == Some(Help::Given))
                .then(|| self.end_copy(out, copies))
                .is_some(),
            Direct::Ready(Key::Remote(remote)) => self.transfer(out, remote, channel, copies),
        };
        if !is_moved {
            Self::first_long(&mut self.queue).direct = Direct::Impossible;
        }
        is_moved.then_some(Step::Moved)
    }

    fn choose(&mut self, out: &mut Writer<impl Links>, copies: &mut Copies) -> Way {
        let long = Self::first_long(&mut self.queue);
        let Command {
            action: action @ (Action::Put | Action::Get),
            slot: 0,
            total: len,
            ..
        } = long.command
        else {
            return Way::Frames;
        };
        let data = Data {
            len,
            ..Data::of(long.result.as_ref().unwrap_or(&long.operand))
        };
        let guess = out.peer.protocols().select(Op::Window, data);
        let class = len
            .ilog2()
            .checked_sub(LEAST_TIMED_BITS)
            .filter(|_| out.peer.protocols().learns_copy(data));
        let ways = &WAYS[..WAYS.len() - usize::from(action == Action::Get)];
        let guess = match guess {
            Protocol::Rdma => return Way::Origin,
            Protocol::SingleCopy => ways.len() - 1,
            _ if class.is_none() => return Way::Frames,
            _ => Way::Frames as usize,
        };
        if !out.lanes.link.reaches_memory(out.to) {
            return Way::Frames;
        }
        let Some(class) =
            class.map(|class| 2 * class.min(TIMED_CLASSES) as usize + action as usize)
        else {
            return ways[guess];
        };
        let learner = copies
            .learners
            .entry(class)
            .or_insert_with(|| Learner::new(ways.len(), guess, PATIENCE));
        if self.timed.is_some() || !self.results.is_empty() {
            return ways[learner.best()];
        }
        let pick = learner.pick();
        // A way's first use brings the lines to where it keeps them.
        if pick.on_trial > Some(0) {
            self.timed = Some(Box::new(Timed {
                class,
                len,
                since: out.lanes.link.stopwatch(),
                until: None,
            }));
        }
        ways[pick.way]
    }

    /// Records the time of the access that is being timed, if that has ended.
    #[cold]
    pub(super) fn end_timing(&mut self, out: &mut Writer<impl Links>, copies: &mut Copies) {
        self.record(out, copies, 1.0);
    }

    fn record(&mut self, out: &mut Writer<impl Links>, copies: &mut Copies, handicap: f32) {
        if let Some(timed) = self.timed.take_if(|timed| {
            timed
                .until
                .is_some_and(|until| until <= self.results.retired)
        }) {
            let nanos = out
                .lanes
                .link
                .stopwatch()
                .saturating_sub(timed.since)
                .as_nanos() as f32;
            copies
                .learners
                .get_mut(&timed.class)
                .expect("it has picked")
                .record(nanos * handicap, timed.len);
        }
    }

    fn ask_for_key(&mut self, out: &mut Writer<impl Links>, window: WindowId, way: Way) -> bool {
        let (flags, long) = (self.flags(None), Self::first_long(&mut self.queue));
        let source = long
            .operand
            .address()
            .filter(|_| way == Way::Both)
            .map(u64::to_le_bytes);
        let (action, operand) = match &source {
            Some(source) => (Action::Share, &source[..]),
            None => (Action::Pin, &[][..]),
        };
        let body = Body::Access(
            flags,
            Command {
                action,
                ..long.command.clone()
            },
        );
        let is_sent = out.send_with(
            Class::Data,
            Frame { window, body }.header(),
            operand.len(),
            |room| room.copy_from_slice(operand),
        );
        if is_sent {
            (long.direct, long.help) = (Direct::Asked, source.map(|_| Help::Awaited));
            self.note_sent(out, operand.len(), None);
        }
        is_sent
    }

    /// Copies all that the target does not. Returns false if the kernel denies it.
    fn copy(&mut self, out: &mut Writer<impl Links>, address: u64) -> bool {
        let long = Self::first_long(&mut self.queue);
        let (total, link) = (long.command.total, &mut out.lanes.link);
        let len = long.help.map_or(total, |_| back_half(total).start);
        let copied = match &mut long.result {
            Some(result) => result
                .room(0, len)
                .map(|room| link.read(out.to, address, room)),
            None => long
                .operand
                .block(0..len)
                .map(|block| link.write(out.to, address, block.bytes())),
        };
        copied == Some(Ok(()))
    }

    /// Ends the first access, all of which has been copied.
    fn end_copy(&mut self, out: &mut Writer<impl Links>, copies: &mut Copies) {
        let len = Self::first_long(&mut self.queue).command.total;
        if let Some(operation) = self.pop_long().operation {
            out.operations.settle(operation, 1);
        }
        self.unsent -= len;
        (out.operations).count_sent(out.to, (out.peer.lane().kind, Protocol::SingleCopy), 1, len);
        if let Some(Timed {
            until: until @ None,
            ..
        }) = self.timed.as_deref_mut()
        {
            *until = Some(0);
            self.record(out, copies, HANDICAP);
        }
    }

    /// Returns false if no lane can take it.
    fn transfer(
        &mut self,
        out: &mut Writer<impl Links>,
        remote: RemoteKey,
        channel: SlabKey,
        copies: &mut Copies,
    ) -> bool {
        let long = Self::first_long(&mut self.queue);
        let len = long.command.total;
        let local = match &long.result {
            Some(result) => result.block_mut(len).map(Local::Destination),
            None => long.operand.block(0..len).map(Local::Source),
        };
        let Some(local) = local.filter(|_| out.lanes.link.can_transfer(out.to, remote)) else {
            return false;
        };
        let unobserved = || Operation {
            is_detached: true,
            ..new_operation(out.to)
        };
        let id = long
            .operation
            .get_or_insert_with(|| out.operations.insert(unobserved()))
            .to_bits();
        copies.transfers.insert(id, (channel, self.pop_long()));
        (self.transfers, self.unsent) = (self.transfers + 1, self.unsent - len);
        out.lanes
            .link
            .transfer(out.to, Transfer { id, local, remote });
        true
    }
}

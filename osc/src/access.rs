//! Puts, gets and accumulates.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use rucx::raw::window::{Access, Action, Control, Extent, Source, Update};
use rucx::raw::{Block, BlockMut, Buffer, Token};
use rucx_ompi::osc::{ERR_RMA_RANGE, ERR_TYPE, Flavor};

use crate::dynamic::Way;
use crate::epochs::Depth;
use crate::fault::{Fault, Outcome};
use crate::operands::{Layout, Remote};
use crate::peer::{Peer, Reach};
use crate::statistics::{self, Routine};
use crate::window::Window;

/// An access whose local sides are ready.
pub struct Order {
    pub routine: Routine,
    pub action: Action,
    pub update: Option<Update>,
    /// For a compare-and-swap it has the new element and then the expected one, which need last only for the call.
    pub operand: Buffer,
    pub result: Option<Buffer>,
}

/// Bytes with no gaps in a window that is open to them.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    pub peer: &'a Peer,
    pub reach: &'a Reach,
    pub offset: usize,
    pub len: usize,
}

impl<'a> Plain<'a> {
    /// The bytes, if they are mapped.
    #[inline(always)]
    pub fn extent(self) -> Option<Extent<'a>> {
        Extent::within(self.reach.mapped, self.offset, self.len, None)
    }

    /// Whether they are few, reached by frames, and known to be in the window.
    #[inline(always)]
    pub fn is_short_and_far(self) -> bool {
        let least = self.reach.least_len;
        (1..=rucx::raw::window::Window::LONGEST_WRITE).contains(&self.len)
            && self.offset <= least
            && self.len <= least - self.offset
    }
}

fn too_long(side: &str, len: usize, other: &str, room: usize) -> Fault {
    Fault::mistake(
        ERR_TYPE,
        format_args!("the {side} has {len} bytes, and the {other} has room for only {room}"),
    )
}

impl Order {
    /// The bytes of the target that it is about. As in a message, the side that takes them may have more.
    fn len_within(&self, target_len: usize) -> Outcome<usize> {
        let sent = self.operand.len()
            / if self.action == Action::CompareSwap {
                2
            } else {
                1
            };
        match &self.result {
            _ if sent > target_len => Err(too_long("origin", sent, "target", target_len)),
            Some(result) if target_len > result.len() => {
                Err(too_long("target", target_len, "result", result.len()))
            }
            Some(_) => Ok(target_len),
            None => Ok(sent),
        }
    }

    /// Carries it out by loads and stores.
    fn apply(mut self, target: Extent, len: usize, control: Control) {
        let (operand, result) = (
            Source::from(&self.operand),
            self.result
                .as_mut()
                .map(|result| Extent::from(result).first(len)),
        );
        match (self.action, self.update, result) {
            (Action::CompareSwap, _, Some(result)) => {
                target.compare_and_swap(control, operand, result)
            }
            (_, Some(update), _) => target.accumulate(control, update, operand, result),
            (_, None, Some(result)) => result.fill(target.source()),
            (_, None, None) => target.fill(operand),
        }
    }
}

impl Window {
    /// The shortcut's view of a target's elements: present if they have no gaps, and an access to the target has
    /// been admitted in this epoch.
    #[inline(always)]
    pub fn plain(&self, target: Remote) -> Option<Plain<'_>> {
        let (len, peer) = (
            target.datatype.basic_size()? * target.count,
            self.peers.get(target.rank as usize)?,
        );
        let reach = peer.open()?;
        Some(Plain {
            peer,
            reach,
            offset: (target.displacement as usize).checked_mul(reach.unit)?,
            len,
        })
    }

    #[inline(always)]
    pub fn count(&self, routine: Routine, is_mapped: bool, len: usize) {
        if self.counts_accesses {
            statistics::count(routine, is_mapped, len);
        }
    }

    #[inline(always)]
    pub fn note_store(&self) {
        // A line that threads only read stays in all their caches.
        if !self.has_stored.load(Relaxed) {
            self.has_stored.store(true, Relaxed);
        }
    }

    /// Sends a put or accumulate to bytes that are [short and far](Plain::is_short_and_far).
    #[inline(always)]
    pub fn write_short(
        &self,
        Plain {
            peer, offset, len, ..
        }: Plain,
        update: Option<Update>,
        operand: Block,
    ) -> Outcome {
        let (action, routine) = if update.is_some() {
            (Action::Accumulate, Routine::Accumulate)
        } else {
            (Action::Put, Routine::Put)
        };
        let access = Access {
            action,
            update,
            offset,
            len,
            plan: None,
        };
        if !self.engine.try_write(peer.channel, access, operand.into()) {
            self.write(peer, (offset, len), update, operand)?;
        }
        self.note_incomplete(peer, Depth::Remote);
        self.count(routine, false, len);
        Ok(())
    }

    /// It takes only words, so that the shortcut keeps its own in registers.
    #[inline(never)]
    fn write(
        &self,
        peer: &Peer,
        (offset, len): (usize, usize),
        update: Option<Update>,
        operand: Block,
    ) -> Outcome {
        let action = update.map_or(Action::Put, |_| Action::Accumulate);
        match self.engine.write(
            peer.channel,
            Access {
                action,
                update,
                offset,
                len,
                plan: None,
            },
            operand.into(),
        )? {
            true => self.drain(peer),
            false => Ok(()),
        }
    }

    /// As [`Window::write_short`], for an access that fetches.
    #[inline(always)]
    pub fn fetch_short(
        &self,
        Plain {
            peer, offset, len, ..
        }: Plain,
        (routine, action): (Routine, Action),
        update: Option<Update>,
        operand: Block,
        result: BlockMut,
    ) -> Outcome {
        let access = || Access {
            action,
            update,
            offset,
            len,
            plan: None,
        };
        if self
            .engine
            .try_fetch(peer.channel, access(), (operand.into(), result))
        {
            self.note_incomplete(peer, Depth::Local);
            self.note_incomplete(peer, Depth::Remote);
        } else {
            self.send(peer, access(), (operand.into(), Some(result.into())), None)?;
        }
        self.count(routine, false, len);
        Ok(())
    }

    /// Keeps a program that outruns its target from taking ever more memory.
    #[cold]
    fn drain(&self, peer: &Peer) -> Outcome {
        self.synchronise(peer, Depth::Remote.closing())
    }

    /// Returns whether the token will be completed. Once it may be, nothing fails here.
    #[inline(never)]
    fn send(
        &self,
        peer: &Peer,
        access: Access,
        buffers: (Buffer, Option<Buffer>),
        token: Option<Token>,
    ) -> Outcome<bool> {
        let is_copied =
            buffers.1.is_none() && access.len <= rucx::raw::window::Window::LONGEST_WRITE;
        let begun = self.engine.access(peer.channel, access, buffers, token)?;
        self.note_incomplete(peer, Depth::Remote);
        if !is_copied {
            self.note_incomplete(peer, Depth::Local);
        }
        if begun.is_backlogged && !begun.is_pending {
            self.drain(peer)?;
        }
        Ok(begun.is_pending)
    }

    #[cold]
    fn outside(&self, peer: &Peer, reach: &Reach, target: Remote, len: usize) -> Fault {
        let (at, rank) = (target.displacement, self.name_of_rank(peer.rank));
        let bound = if reach.least_len == reach.most_len {
            ""
        } else {
            "at most "
        };
        match self.flavor {
            Flavor::Dynamic => Fault::mistake(
                ERR_RMA_RANGE,
                format_args!("an access to {len} bytes at {at:#x} is outside the memory of {rank}"),
            ),
            _ => Fault::mistake(
                ERR_RMA_RANGE,
                format_args!(
                    "an access to {len} bytes at displacement {at}, in units of {}, reaches outside the {bound}{} bytes of {rank}",
                    reach.unit, reach.most_len
                ),
            ),
        }
    }

    /// Any access. Returns whether the token will be completed.
    pub fn access(
        &self,
        mut order: Order,
        target: Remote,
        token: impl FnOnce() -> Option<Token>,
    ) -> Outcome<bool> {
        let (peer, layout) = (self.peer(target.rank as c_int)?, target.layout()?);
        let (reach, len) = (self.admit(peer)?, order.len_within(layout.len)?);
        if len == 0 {
            self.count(order.routine, reach.control.is_some(), 0);
            return Ok(false);
        }
        let layout = Layout { len, ..layout };
        let place = layout
            .place(target.displacement, reach.unit)
            .filter(|(_, span)| span.end <= reach.most_len);
        let (offset, span) = place.ok_or_else(|| self.outside(peer, reach, target, len))?;
        let way = match self.flavor {
            Flavor::Dynamic => self.way_to(peer, reach, &span)?,
            _ if reach.mapped.is_empty() => Way::Frames,
            _ => Way::Mapped(0, reach.mapped),
        };
        let plan = layout.plan.as_deref();
        self.count(order.routine, matches!(way, Way::Mapped(..)), len);
        if let (Way::Mapped(start, range), Some(control)) = (&way, reach.control) {
            let extent = Extent::within(*range, offset.wrapping_sub(*start), len, plan);
            self.note_store();
            order.apply(extent.expect("the span has been checked"), len, control);
            return Ok(false);
        }

        if span.end > reach.least_len {
            peer.may_refuse.set(true);
        }
        let mut access = Access {
            action: order.action,
            update: order.update,
            offset,
            len,
            plan,
        };
        if order.action == Action::Fetch && order.operand.len() < len {
            // The elements that have no operand are only read. The others' results are then written again.
            let read = Access {
                action: Action::Read,
                ..access
            };
            if order.operand.is_empty() {
                (access, order.operand) = (read, Buffer::empty());
            } else {
                // SAFETY: a channel's results come in order.
                let result = order
                    .result
                    .as_ref()
                    .map(|result| unsafe { result.lend_again() });
                self.send(peer, read, (Buffer::empty(), result), None)?;
                access.len = order.operand.len();
            }
        }
        let buffers = (order.operand, order.result);
        if let Way::FramesAtOnce = way {
            self.send(peer, access, buffers, None)?;
            return self.drain(peer).map(|()| false);
        }
        self.send(peer, access, buffers, token())
    }
}

//! How a target is reached. It is asked only if its answer can matter, and only on first use.

use rucx::raw::window::{Access, Action, Control, Description};
use rucx::raw::{BlockMut, Buffer, MappedRange, Waiter};
use rucx_ompi::osc::Flavor;
use rucx_ompi::process;
use zerocopy::IntoBytes;

use crate::completion::outcome_of;
use crate::fault::Outcome;
use crate::memory::Mapping;
use crate::peer::{Peer, Reach};
use crate::window::Window;

impl Window {
    #[inline(always)]
    pub fn reach<'a>(&self, peer: &'a Peer) -> Outcome<&'a Reach> {
        peer.reach.get().map_or_else(
            || {
                self.find_reach(peer)
                    .map(|reach| peer.reach.get_or_init(|| reach))
            },
            Ok,
        )
    }

    /// What the target says of its window, and of the region at `offset`.
    pub fn describe(&self, peer: &Peer, offset: usize) -> Outcome<Description> {
        let (mut description, waiter) = (Description::default(), Waiter::new());
        let bytes = description.as_mut_bytes();
        let access = Access {
            action: Action::Describe,
            update: None,
            offset,
            len: bytes.len(),
            plan: None,
        };
        // SAFETY: the bytes and the waiter are left alone until the operation has ended.
        let (room, token) = unsafe {
            (
                BlockMut::new(bytes.as_mut_ptr(), bytes.len()),
                waiter.token(),
            )
        };
        if self
            .engine
            .access(
                peer.channel,
                access,
                (Buffer::empty(), Some(room.into())),
                Some(token),
            )?
            .is_pending
        {
            outcome_of(self.wait_for(peer, "the answer to its first access to", || waiter.take()))?;
        }
        Ok(description)
    }

    #[cold]
    fn find_reach(&self, peer: &Peer) -> Outcome<Reach> {
        let (is_own, is_dynamic) = (
            peer.rank == self.group.rank(),
            self.flavor == Flavor::Dynamic,
        );
        let is_near = || {
            self.flavor == Flavor::Shared
                || process::is_on_this_host(self.group.comm().peer_name(peer.rank))
        };
        let may_map =
            self.terms.has_mappable && self.runtime().worker().maps_regions() && is_near();
        let by_frames = |unit, least_len, most_len| match is_dynamic {
            true => Reach::by_frames(1, 0, usize::MAX),
            false => Reach::by_frames(unit, least_len, most_len),
        };
        if let Some(unit) = self.terms.unit.filter(|_| !is_own && !may_map) {
            return Ok(by_frames(
                unit,
                *self.terms.lens.start(),
                *self.terms.lens.end(),
            ));
        }
        let description = self.describe(peer, 0)?;
        let (len, seat) = (description.len.get() as usize, description.seat());
        let reach = by_frames(description.unit.get() as usize, len, len);
        if is_own {
            return Ok(Reach {
                mapped: self.part.range,
                control: Some(self.part.control),
                seat,
                ..reach
            });
        }
        let is_aligned = description
            .control
            .offset
            .get()
            .is_multiple_of(Control::ALIGN as u64);
        let Some(control) = (may_map && is_aligned)
            .then(|| Mapping::of(&description.control, Control::LEN).ok())
            .flatten()
        else {
            return Ok(reach);
        };
        let bytes = (!is_dynamic)
            .then(|| Mapping::of(&description.bytes, len).ok())
            .flatten();
        // SAFETY: the target has its control block there, and the reach keeps both mappings.
        unsafe {
            Ok(Reach {
                mapped: bytes.as_ref().map_or(MappedRange::EMPTY, |bytes| {
                    MappedRange::new(bytes.base().as_ptr(), len)
                }),
                control: Some(Control::at(control.base())),
                seat,
                _mappings: [Some(control), bytes],
                ..reach
            })
        }
    }
}

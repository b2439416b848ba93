//! Dynamic windows: attaching regions, and finding those of a target that can be mapped.

use std::ops::Range;

use rucx::raw::MappedRange;
use rucx::raw::window::{AttachError, ExposedRange};
use rucx_ompi::osc::{ERR_RMA_ATTACH, ERR_RMA_FLAVOR, ERR_RMA_RANGE, Flavor};

use crate::fault::{Fault, Outcome};
use crate::memory::{self, Mapping};
use crate::peer::{Peer, Reach, Region};
use crate::window::Window;

/// The way to some bytes of a dynamic window.
pub enum Way {
    /// They lie in this region, which starts at that displacement.
    Mapped(usize, MappedRange),
    Frames,
    /// By frames, although other accesses to them may be loads and stores, which must not overtake.
    FramesAtOnce,
}

impl Window {
    fn expect_dynamic(&self, routine: &str) -> Outcome {
        match self.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(Fault::mistake(
                ERR_RMA_FLAVOR,
                format_args!("{routine} needs a dynamic window"),
            )),
        }
    }

    /// # Safety
    /// The bytes stay the program's to give until they are detached, or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, len: usize) -> Outcome {
        self.expect_dynamic("MPI_Win_attach")?;
        if isize::try_from(base.addr().saturating_add(len)).is_err() {
            return Err(Fault::mistake(
                ERR_RMA_ATTACH,
                format_args!("no memory has {} bytes at {base:p}", len as isize),
            ));
        }
        self.runtime().buffers().refuse_device_window(base, len);
        let place = self
            .terms
            .has_mappable
            .then(|| memory::place_of(self.runtime().worker(), base, len));
        // SAFETY: as the caller promises.
        let (range, place) = (
            unsafe { MappedRange::new(base, len) },
            place.flatten().unwrap_or_default(),
        );
        self.engine.attach(ExposedRange { range, place }).map_err(|AttachError(other)| {
            let (other, other_len) = (other.start, other.len());
            Fault::mistake(ERR_RMA_ATTACH, format_args!("a region of {len} bytes at {base:p} overlaps the attached one of {other_len} at {other:#x}"))
        })
    }

    pub fn detach(&self, base: *const u8) -> Outcome {
        self.expect_dynamic("MPI_Win_detach")?;
        match self.engine.detach(base.addr()) {
            true => Ok(()),
            false => Err(Fault::mistake(
                ERR_RMA_RANGE,
                format_args!(
                    "{base:p} is outside the list of regions that start at an attached address"
                ),
            )),
        }
    }

    /// The target is asked about each region once, and again after it has detached any.
    pub fn way_to(&self, peer: &Peer, reach: &Reach, span: &Range<usize>) -> Outcome<Way> {
        let is_own = peer.rank == self.group.rank();
        let Some(control) = reach
            .control
            .filter(|control| is_own || control.has_mappable_regions())
        else {
            return Ok(Way::Frames);
        };
        let way = |start: usize, region: &Region| match region.mapped {
            _ if span.end - start > region.len => Way::FramesAtOnce,
            Some(range) => Way::Mapped(start, range),
            None => Way::Frames,
        };
        let (detachments, mut known) = (control.detachments(), reach.regions.lock());
        if std::mem::replace(&mut known.detachments, detachments) != detachments {
            known.by_start.clear();
        }
        if let Some((&start, region)) = known.by_start.range(..=span.start).next_back()
            && span.start - start < region.len
        {
            return Ok(way(start, region));
        }
        drop(known);

        let description = self.describe(peer, span.start)?;
        let (start, len) = (
            description.start.get() as usize,
            description.len.get() as usize,
        );
        if span.start.wrapping_sub(start) >= len {
            return Ok(Way::Frames);
        }
        let mapping = (!is_own)
            .then(|| Mapping::of(&description.bytes, len).ok())
            .flatten();
        let base = if is_own {
            Some(std::ptr::with_exposed_provenance_mut(start))
        } else {
            mapping.as_ref().map(|it| it.base().as_ptr())
        };
        let region = Region {
            len,
            // SAFETY: the reach keeps the mapping, and the program keeps its own regions attached while it accesses them.
            mapped: base.map(|base| unsafe { MappedRange::new(base, len) }),
        };
        let (found, mut known) = (way(start, &region), reach.regions.lock());
        let is_new = |mapping: &Mapping| {
            !known
                .mappings
                .iter()
                .any(|other| other.shares_file(mapping))
        };
        let mapping = mapping.filter(is_new);
        known.mappings.extend(mapping);
        if known.detachments == detachments {
            known.by_start.insert(start, region);
        }
        Ok(found)
    }
}

//! The PEs of the job, and the ways to their symmetric memory.

use std::ptr::NonNull;
use std::sync::Arc;

use rucx::raw::{Endpoint, RemoteRegion};
use rucx_ompi::process;

use crate::direct::Mapped;
use crate::memory::backing;
use crate::memory::control::GRANULE;
use crate::memory::pages::pointer;
use crate::memory::segments::{HEAP, Place, Segments};
use crate::neighbor::{Need, Neighbor};

/// Where a PE's memory is, as this one sees it.
pub enum Locality {
    Own,
    Neighbor(Neighbor),
    /// Only the engine reaches it.
    Remote,
}

pub struct Pe {
    mapped: Mapped,
    /// In the world.
    number: u32,
    endpoint: Endpoint,
    /// By segment.
    regions: Box<[RemoteRegion]>,
    locality: Locality,
    /// The name of its [`WakeSocket`](rucx::raw::WakeSocket).
    socket: u64,
}

impl Pe {
    /// At first all of this PE's own memory is mapped, and nothing of any other's.
    ///
    /// # Safety
    /// The `segments` must be this PE's symmetric memory for as long as the result is used, and no
    /// range that is found through it may outlive it.
    pub unsafe fn new(
        number: u32,
        endpoint: Endpoint,
        regions: Box<[RemoteRegion]>,
        locality: Locality,
        socket: u64,
        segments: &Segments,
    ) -> Self {
        let data = segments.statics().first().cloned().unwrap_or_default();
        let (control, granules) = match &locality {
            Locality::Own => (backing::own_control(), data.len().div_ceil(GRANULE)),
            Locality::Neighbor(neighbor) => (neighbor.control(), neighbor.granules()),
            Locality::Remote => (backing::own_control(), 0),
        };
        let ranges = [segments.ranges()[HEAP].clone(), data];
        // SAFETY: a neighbor's mappings do not move with it, and it lives beside `mapped`.
        let mapped = unsafe { Mapped::new(ranges, granules, NonNull::from(control)) };
        if let Locality::Own = locality {
            // SAFETY: as the caller promises.
            unsafe { mapped.map_in_place() };
        }
        Self {
            mapped,
            number,
            endpoint,
            regions,
            locality,
            socket,
        }
    }

    #[inline(always)]
    pub fn mapped(&self) -> &Mapped {
        &self.mapped
    }

    pub fn number(&self) -> i32 {
        self.number as i32
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    pub fn region(&self, place: Place) -> &RemoteRegion {
        &self.regions[place.segment]
    }

    pub fn socket(&self) -> u64 {
        self.socket
    }

    pub fn neighbor(&self) -> Option<&Neighbor> {
        match &self.locality {
            Locality::Neighbor(neighbor) => Some(neighbor),
            _ => None,
        }
    }

    /// Where this process has mapped the PE's `len` bytes at `place`. Without that, the caller is to
    /// use frames. It calls `settle` before bytes that have gone by frames so far are first given out.
    #[inline]
    pub fn reach(
        &self,
        segments: &Segments,
        (place, len): (Place, usize),
        need: Need,
        settle: impl FnOnce(),
    ) -> Option<*mut u8> {
        let neighbor = match &self.locality {
            Locality::Own => return Some(pointer(segments.address(place))),
            Locality::Neighbor(neighbor) => neighbor,
            Locality::Remote => return None,
        };
        if place.segment == HEAP {
            let mut has_grown = false;
            let start =
                neighbor.map_heap(place.offset..place.offset + len, need, |base, len| {
                    // SAFETY: the neighbor keeps all its mappings.
                    unsafe { self.mapped.extend(HEAP, base, len) };
                    has_grown = true;
                })?;
            has_grown.then(settle);
            return Some(start);
        }
        let position = segments.position(place);
        let positions = position..position + len;
        let epoch = neighbor.control().epoch.0.stamp();
        // SAFETY: as for the heap. The first range of static data is at position 0.
        let publish = |base, len| unsafe { self.mapped.extend(place.segment, base, len) };
        let start = neighbor.map_statics(positions.clone(), need, publish)?;
        self.mapped.stamp(&positions, epoch, settle);
        Some(start)
    }
}

pub struct Pes {
    me: usize,
    all: Box<[Arc<Pe>]>,
    segments: Segments,
}

impl Pes {
    pub fn new(me: usize, all: Box<[Arc<Pe>]>, segments: Segments) -> Self {
        Self { me, all, segments }
    }

    pub fn me(&self) -> usize {
        self.me
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn segments(&self) -> &Segments {
        &self.segments
    }

    /// Ends the job unless there is such a PE.
    pub fn get(&self, pe: i32) -> &Arc<Pe> {
        self.all.get(pe as usize).unwrap_or_else(|| {
            process::abort_job(format_args!(
                "PE {pe} is out of range: the job has {} PEs",
                self.count()
            ))
        })
    }

    /// Ends the job unless the range is symmetric.
    pub fn locate(&self, what: &str, address: *mut u8, len: usize, pe: i32) -> Place {
        let regions = &self.get(pe).regions;
        let fits = |place: &Place| {
            (regions.get(place.segment)).is_some_and(|region| place.offset + len <= region.len())
        };
        self.segments.find(address.addr(), len).filter(fits).unwrap_or_else(|| {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that range is not symmetric; it must lie within the \
                 symmetric heap or the program's static data"
            ))
        })
    }

    /// Ends the job unless the word is symmetric and aligned.
    pub fn locate_word(&self, what: &str, address: *mut u8, len: usize, pe: i32) -> Place {
        let place = self.locate(what, address, len, pe);
        if !address.addr().is_multiple_of(len) {
            process::abort_job(format_args!(
                "{what} of {len} bytes at {address:p} on PE {pe}: that address is not aligned"
            ));
        }
        place
    }
}

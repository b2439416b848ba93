//! One process's part of a window: the regions that peers may access, and how they learn of them.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, Unaligned};

use super::control::{Control, Seat};
use super::extent::{Extent, Update};
use crate::datatype::{Kernel, Plan};
use crate::memory::fd_server::FdKey;
use crate::memory::mapped_range::MappedRange;
use crate::memory::remote_key::{MemoryHandle, RemoteKey};
use crate::sys::valgrind;

/// The kernel for an [`Update`]'s code and width. It must be sound on the progress thread.
pub type Kernels = fn(u8, u8) -> Option<Kernel>;

/// Where some bytes lie in a file that peers on the host can claim. The default stands for nowhere.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub struct FilePlace {
    pub file: FdKey,
    pub file_len: U64,
    pub offset: U64,
}

/// What a target tells an origin of its window, and of the region at some displacement.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub struct Description {
    /// Where no region is, the length is 0.
    pub start: U64,
    pub len: U64,
    pub unit: U64,
    seat: U64,
    pub control: FilePlace,
    pub bytes: FilePlace,
}

impl Description {
    /// `None` once the target has run out of them.
    pub fn seat(&self) -> Option<Seat> {
        Seat::numbered(self.seat.get())
    }
}

#[derive(Clone, Copy)]
pub struct ExposedRange {
    pub range: MappedRange,
    pub place: FilePlace,
}

struct Region {
    exposed: ExposedRange,
    /// Present once an origin has asked for RDMA, even if that cannot be had.
    pin: Option<Option<Box<MemoryHandle>>>,
}

/// The attached region that another would overlap.
pub struct AttachError(pub Range<usize>);

pub struct Exposure {
    control: Control,
    control_place: FilePlace,
    unit: usize,
    kernels: Kernels,
    /// By the displacement of their first bytes: an address in a dynamic window, and otherwise 0.
    regions: BTreeMap<usize, Region>,
    /// The one region of a window that is not dynamic, which spares its accesses the table.
    fixed: MappedRange,
    /// How often each address has been attached with no bytes.
    empty: FxHashMap<usize, usize>,
    is_dynamic: bool,
}

impl Exposure {
    /// A window with no `region` is dynamic. `unit` is only passed on, since displacements here are in bytes.
    pub fn new(
        (control, control_place): (Control, FilePlace),
        region: Option<ExposedRange>,
        unit: usize,
        kernels: Kernels,
    ) -> Self {
        Self {
            control,
            control_place,
            unit,
            kernels,
            regions: region
                .map(|exposed| (0, Region { exposed, pin: None }))
                .into_iter()
                .collect(),
            fixed: region.map_or(MappedRange::EMPTY, |exposed| exposed.range),
            empty: FxHashMap::default(),
            is_dynamic: region.is_none(),
        }
    }

    #[inline]
    pub(crate) fn control(&self) -> &Control {
        &self.control
    }

    #[inline]
    pub(crate) fn update(&self, code: u8, width: u8) -> Option<Update> {
        let kernel = match code {
            Update::REPLACE => None,
            _ => Some((self.kernels)(code, width)?),
        };
        Some(Update {
            code,
            width,
            kernel,
        })
    }

    pub(crate) fn attach(&mut self, exposed: ExposedRange) -> Result<(), AttachError> {
        let (start, len) = (
            exposed.range.block().base().expose_provenance(),
            exposed.range.len(),
        );
        if len == 0 {
            *self.empty.entry(start).or_default() += 1;
            return Ok(());
        }
        if let Some((&other, region)) = self.regions.range(..start.saturating_add(len)).next_back()
            && other + region.exposed.range.len() > start
        {
            return Err(AttachError(other..other + region.exposed.range.len()));
        }
        self.regions.insert(start, Region { exposed, pin: None });
        self.control
            .count_regions(0, exposed.place.file.is_some().into());
        Ok(())
    }

    /// Returns whether something was attached at that address.
    pub(crate) fn detach(&mut self, start: usize) -> bool {
        if let Some(region) = self.regions.remove(&start) {
            self.control
                .count_regions(1, -i64::from(region.exposed.place.file.is_some()));
            return true;
        }
        let Some(count) = self.empty.remove(&start) else {
            return false;
        };
        self.empty.extend((count > 1).then_some((start, count - 1)));
        true
    }

    /// The region that has the byte at `offset`, and its start.
    #[inline]
    fn region_at(&self, offset: usize) -> Option<(usize, &Region)> {
        let (&start, region) = self.regions.range(..=offset).next_back()?;
        (offset - start < region.exposed.range.len()).then_some((start, region))
    }

    /// Whether regions hold all those bytes.
    fn covers(&self, mut offset: usize, len: usize) -> bool {
        let Some(end) = offset.checked_add(len) else {
            return false;
        };
        while offset < end {
            let Some((start, region)) = self.region_at(offset) else {
                return false;
            };
            offset = start + region.exposed.range.len();
        }
        true
    }

    /// As [`Exposure::extent`] for a whole access with no gaps, unless the window is dynamic.
    #[inline(always)]
    pub(crate) fn fixed_extent(&self, offset: usize, len: usize) -> Option<Extent<'_>> {
        Extent::within(self.fixed, offset, len, None).filter(|_| len > 0)
    }

    /// The `piece` of an access to `total` packed bytes at `offset`. There is no first piece unless the
    /// window holds all of them.
    #[inline(always)]
    pub(crate) fn extent<'a>(
        &'a self,
        offset: usize,
        total: usize,
        plan: Option<&'a Plan>,
        piece: Range<usize>,
    ) -> Option<Extent<'a>> {
        match self.is_dynamic {
            false => Some(Extent::within(self.fixed, offset, total, plan)?.part(piece)),
            true => self.attached_extent(offset, total, plan, piece),
        }
    }

    #[inline(never)]
    fn attached_extent<'a>(
        &'a self,
        offset: usize,
        total: usize,
        plan: Option<&'a Plan>,
        piece: Range<usize>,
    ) -> Option<Extent<'a>> {
        let first = plan.map_or(Some(0), |plan| Some(plan.span(total)?.start))?;
        let (start, region) = self.region_at(offset.wrapping_add_signed(first))?;
        match Extent::within(
            region.exposed.range,
            offset.wrapping_sub(start),
            total,
            plan,
        ) {
            Some(whole) => Some(whole.part(piece)),
            None => self.scattered_extent(offset, total, plan, piece),
        }
    }

    /// As [`Exposure::extent`], over several regions.
    #[cold]
    fn scattered_extent<'a>(
        &'a self,
        offset: usize,
        total: usize,
        plan: Option<&'a Plan>,
        piece: Range<usize>,
    ) -> Option<Extent<'a>> {
        let checked = if piece.start == 0 {
            0..total
        } else {
            piece.clone()
        };
        let mut is_covered = true;
        match plan {
            None => is_covered = self.covers(offset.checked_add(checked.start)?, checked.len()),
            // A type's runs may be far more than any memory holds, so a stranger's claim is weighed first.
            Some(plan)
                if self.has_bytes_below(
                    offset.wrapping_add_signed(plan.span(total)?.end),
                    checked.len(),
                ) =>
            {
                plan.for_each_run(checked, |run, len| {
                    is_covered = is_covered && self.covers(offset.wrapping_add_signed(run), len)
                });
            }
            Some(_) => return None,
        }
        // SAFETY: each run lies in attached regions, whose addresses `attach` has exposed.
        is_covered.then(|| unsafe {
            Extent::unchecked(std::ptr::with_exposed_provenance_mut(offset), piece, plan)
        })
    }

    /// Whether the regions that start below `end` have `len` bytes in all.
    fn has_bytes_below(&self, end: usize, len: usize) -> bool {
        let mut sum = 0;
        self.regions.range(..end).rev().any(|(_, region)| {
            sum += region.exposed.range.len();
            sum >= len
        })
    }

    pub(crate) fn describe(&self, offset: usize, seat: Option<Seat>) -> Description {
        let found = match self.is_dynamic {
            true => self.region_at(offset),
            false => self
                .regions
                .first_key_value()
                .map(|(&start, region)| (start, region)),
        };
        let (start, exposed) = found.map(|(start, region)| (start, region.exposed)).unzip();
        Description {
            start: (start.unwrap_or(0) as u64).into(),
            len: (exposed.map_or(0, |it| it.range.len()) as u64).into(),
            unit: (self.unit as u64).into(),
            seat: Seat::number(seat).into(),
            control: self.control_place,
            bytes: exposed.map(|it| it.place).unwrap_or_default(),
        }
    }

    /// The address of `len` bytes at `offset`, for a peer on this host to copy from or to.
    pub(crate) fn address(&self, offset: usize, len: usize) -> Option<u64> {
        let (start, region) = self.region_at(offset)?;
        let address = region
            .exposed
            .range
            .locate(offset - start, len)?
            .expose_provenance() as u64;
        valgrind::mark_written(address, len);
        Some(address)
    }

    /// The way by RDMA to `len` bytes at `offset`, if one region holds them. `pin` is asked once for a region.
    pub(crate) fn remote_key(
        &mut self,
        offset: usize,
        len: usize,
        pin: impl FnOnce(ExposedRange) -> Option<MemoryHandle>,
    ) -> Option<RemoteKey> {
        let start = self.region_at(offset)?.0;
        let region = self.regions.get_mut(&start)?;
        region.exposed.range.locate(offset - start, len)?;
        let handle = region
            .pin
            .get_or_insert_with(|| pin(region.exposed).map(Box::new));
        Some(handle.as_ref()?.remote.advanced(offset - start))
    }
}

//! The three sides of an access, as the program has named them.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::Arc;

use rucx::raw::{Buffer, Plan};
use rucx_ompi::osc::ERR_TYPE;
use rucx_ompi::pml::Call;
use rucx_ompi::{Comm, Datatype};
use rucx_runtime::Runtime;
use rucx_runtime::mpi::buffer::plan_of;

use crate::fault::{Fault, Outcome};

/// A negative count, which only Open MPI's checks keep out, becomes one that fits no window.
#[inline(always)]
pub fn count_of(count: c_int) -> usize {
    count as u32 as usize
}

fn unusable() -> Fault {
    Fault::mistake(
        ERR_TYPE,
        "a datatype is not committed, or is nested too deeply",
    )
}

/// Some of this process's elements.
#[derive(Clone, Copy)]
pub struct Local<'call> {
    pub buffer: *const u8,
    pub count: usize,
    pub datatype: Datatype<'call>,
}

impl<'call> Local<'call> {
    #[inline(always)]
    pub fn new(buffer: *const u8, count: c_int, datatype: Datatype<'call>) -> Self {
        Self {
            buffer,
            count: count_of(count),
            datatype,
        }
    }

    /// # Safety
    /// The program keeps MPI's rules for the buffer until the access is complete here.
    #[inline]
    pub unsafe fn lend(self, runtime: &Runtime, comm: Comm, is_read: bool) -> Outcome<Buffer> {
        let call = Call::new(self.buffer, self.count, self.datatype, 0, 0, comm);
        // SAFETY: as the caller promises.
        unsafe { runtime.buffers().without_callbacks(&call, is_read) }.ok_or_else(unusable)
    }
}

/// Some of a target's elements.
#[derive(Clone, Copy)]
pub struct Remote<'call> {
    pub rank: c_int,
    /// In the target's units.
    pub displacement: isize,
    pub count: usize,
    pub datatype: Datatype<'call>,
}

/// How they lie.
pub struct Layout {
    /// From the displacement to the bytes, if they have no gaps.
    pub shift: isize,
    /// The packed bytes.
    pub len: usize,
    pub plan: Option<Arc<Plan>>,
}

impl<'call> Remote<'call> {
    #[inline(always)]
    pub fn new(rank: c_int, displacement: isize, count: c_int, datatype: Datatype<'call>) -> Self {
        Self {
            rank,
            displacement,
            count: count_of(count),
            datatype,
        }
    }

    #[inline]
    pub fn layout(self) -> Outcome<Layout> {
        let len = self.datatype.size().saturating_mul(self.count);
        let block = self
            .datatype
            .basic_size()
            .map(|_| (0, len))
            .or_else(|| self.datatype.block(self.count));
        Ok(match block {
            Some((shift, _)) => Layout {
                shift,
                len,
                plan: None,
            },
            None => Layout {
                shift: 0,
                len,
                plan: Some(plan_of(self.datatype).ok_or_else(unusable)?),
            },
        })
    }
}

impl Layout {
    /// Where the first element is, and the least range of the window that holds them all. `None` if
    /// no window could. There must be some bytes.
    #[inline]
    pub fn place(&self, displacement: isize, unit: usize) -> Option<(usize, Range<usize>)> {
        let offset = displacement
            .checked_mul(unit as isize)?
            .checked_add(self.shift)?;
        let span = match &self.plan {
            None => 0..isize::try_from(self.len).ok()?,
            Some(plan) => plan.span(self.len)?,
        };
        let bound = |bound| usize::try_from(offset.checked_add(bound)?).ok();
        Some((offset as usize, bound(span.start)?..bound(span.end)?))
    }
}

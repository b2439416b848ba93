//! The entry points of the coll component, and what they need of Open MPI.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::pml::Call;
use crate::sys::{self, Comm, Datatype, Elements, Lists, Op, Request, fields};
pub use crate::sys::{Arguments as RawArguments, Caller, CollCalls, Routine};

/// Whether another PML, such as pml/monitoring, stands in front of ours and must see each send.
pub fn is_wrapped() -> bool {
    // SAFETY: it only reads variables.
    unsafe { sys::rucx_is_wrapped() }
}

/// The variables of coll components that somebody has set, with the value of each number or switch.
pub fn settings() -> impl Iterator<Item = (String, i64)> {
    let (mut index, mut value) = (0, 0);
    std::iter::from_fn(move || {
        // SAFETY: the shim writes the two numbers, and returns null or a C string.
        let name = unsafe { sys::string(sys::rucx_coll_next_setting(&mut index, &mut value)) }?;
        Some((name, value))
    })
}

/// A call's arguments, of which those that MPI lets this rank leave undefined must not be asked for.
#[derive(Clone, Copy)]
pub struct Arguments<'call> {
    raw: &'call RawArguments,
    pub comm: Comm<'call>,
}

impl<'call> Arguments<'call> {
    /// # Safety
    /// They are an entry point's.
    #[inline(always)]
    pub unsafe fn new(raw: *const RawArguments, comm: Comm<'call>) -> Self {
        // SAFETY: as the caller promises.
        let raw = unsafe { &*raw };
        Self { raw, comm }
    }

    #[inline(always)]
    pub fn routine(self) -> Routine {
        self.raw.routine
    }

    #[inline(always)]
    pub fn root(self) -> usize {
        self.raw.root as usize
    }

    /// # Safety
    /// The routine has one.
    #[inline(always)]
    pub unsafe fn op(self) -> Op<'call> {
        // SAFETY: as the caller promises, and the program keeps it for the call.
        unsafe { Op::from_raw(NonNull::new_unchecked(self.raw.op)) }
    }

    #[inline(always)]
    pub fn send(self) -> Side<'call> {
        self.side(&self.raw.send, 0)
    }

    #[inline(always)]
    pub fn receive(self) -> Side<'call> {
        self.side(&self.raw.receive, 1)
    }

    #[inline(always)]
    fn side(self, first: &'call Elements, index: usize) -> Side<'call> {
        // SAFETY: there are two, or none.
        let lists = NonNull::new(self.raw.lists.cast_mut())
            .map(|lists| unsafe { lists.add(index).as_ref() });
        let comm = self.comm;
        Side { first, lists, comm }
    }
}

/// What a call sends, or what it receives.
#[derive(Clone, Copy)]
pub struct Side<'call> {
    first: &'call Elements,
    lists: Option<&'call Lists>,
    comm: Comm<'call>,
}

impl<'call> Side<'call> {
    /// Its other arguments then mean nothing.
    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.first.buffer.addr() == sys::IN_PLACE
    }

    /// # Safety
    /// The elements' type is live.
    #[inline(always)]
    unsafe fn call(
        self,
        Elements {
            buffer,
            count,
            datatype,
        }: Elements,
    ) -> Call<'call> {
        // SAFETY: as the caller promises.
        Call::new(
            buffer,
            count,
            unsafe { Datatype::from_raw(NonNull::new_unchecked(datatype)) },
            0,
            0,
            self.comm,
        )
    }

    /// The first block of a side whose blocks are all alike. In a v form it has the side's type and no elements.
    ///
    /// # Safety
    /// The side means something on this rank, and is of no w form.
    #[inline(always)]
    pub unsafe fn first(self) -> Call<'call> {
        // SAFETY: as the caller promises.
        unsafe { self.call(*self.first) }
    }

    /// The start and the length of a block that is empty or of a [basic](Datatype::basic_size) type. It is quicker
    /// than [`Side::block`].
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn basic_block(self, index: usize) -> Option<(*mut u8, usize)> {
        // SAFETY: as the caller promises, and the type of a block that is not empty is live.
        unsafe {
            let (count, place) = match self.lists.filter(|lists| !lists.counts.is_null()) {
                None => (self.first.count, (index * self.first.count) as isize),
                Some(lists) if lists.displacements.is_null() || !lists.datatypes.is_null() => {
                    let block = self.block(index);
                    return Some((block.buffer, block.datatype.basic_size()? * block.count));
                }
                Some(lists) => (
                    *lists.counts.add(index) as usize,
                    *lists.displacements.add(index) as isize,
                ),
            };
            let size = if count == 0 {
                0
            } else {
                self.first().datatype.basic_size()?
            };
            Some((
                self.first.buffer.wrapping_offset(place * size as isize),
                count * size,
            ))
        }
    }

    /// # Safety
    /// The side means something on this rank, and has that block.
    pub unsafe fn block(self, index: usize) -> Call<'call> {
        let lists = self.lists.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: as the caller promises.
        unsafe { self.call(sys::rucx_coll_block(self.first, lists, index)) }
    }
}

impl Comm<'_> {
    /// The ranks of its topology that this one receives from, or else sends to, in the order of the blocks.
    pub fn neighbors(self, are_sources: bool) -> Vec<Option<usize>> {
        // SAFETY: the communicator is live, and the shim writes no more than it is told of.
        let ask = |ranks: &mut [i32]| unsafe {
            sys::rucx_coll_neighbors(self, are_sources, ranks.as_mut_ptr(), ranks.len())
        };
        let mut ranks = vec![0; ask(&mut [])];
        ask(&mut ranks);
        ranks.into_iter().map(|rank| rank.try_into().ok()).collect()
    }

    pub fn is_cartesian(self) -> bool {
        // SAFETY: the communicator is live.
        unsafe { sys::rucx_coll_is_cartesian(self) }
    }
}

/// Room for the part of a collective's request that Open MPI reads and writes. It must not move.
#[repr(C, align(8))]
pub struct RequestBase(UnsafeCell<MaybeUninit<[u8; fields::COLL_REQUEST_BYTES]>>);

impl RequestBase {
    /// Whether the Open MPI that is running needs no more.
    pub fn fits() -> bool {
        // SAFETY: it only reads a variable.
        unsafe { sys::rucx_coll_request_fits(size_of::<Self>()) }
    }

    /// The request is inactive.
    ///
    /// # Safety
    /// `base` is writable, and it and the communicator stay in place until [`RequestBase::destruct`].
    #[inline(always)]
    pub unsafe fn construct(base: NonNull<Self>, comm: Comm, is_persistent: bool) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_coll_request_construct(Self::request(base), comm, is_persistent) }
    }

    /// # Safety
    /// `base` has been constructed, and the result is not used once it is destructed.
    #[inline(always)]
    pub unsafe fn request<'a>(base: NonNull<Self>) -> Request<'a> {
        // SAFETY: as the caller promises.
        unsafe { Request::from_raw(base.cast()) }
    }

    /// # Safety
    /// `base` has been constructed, is not in use, and is not used again.
    #[inline(always)]
    pub unsafe fn destruct(base: NonNull<Self>) {
        // SAFETY: as the caller promises.
        unsafe { sys::rucx_coll_request_destruct(Self::request(base)) }
    }
}

//! The few MPI calls that the program needs, made safe. Errors are fatal, as is MPI's default.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use mpi_sys::*;
use rucx_tests::shape::{Distribution, Primitive, Slice};

/// Bytes on each side of an array that no transfer may change.
const GUARD: usize = 64;

/// Calls an MPI function whose last parameter is its result.
macro_rules! output_of {
    ($function:ident($($argument:expr),*)) => {{
        let mut output = MaybeUninit::uninit();
        $function($($argument,)* output.as_mut_ptr());
        output.assume_init()
    }};
}

fn int(value: impl TryInto<c_int>) -> c_int {
    value.try_into().ok().expect("fits in an int")
}

fn ints<T, N: TryInto<c_int>>(items: &[T], value: impl Fn(&T) -> N) -> Vec<c_int> {
    items.iter().map(|item| int(value(item))).collect()
}

fn order(fortran: bool) -> c_int {
    int(if fortran {
        MPI_ORDER_FORTRAN
    } else {
        MPI_ORDER_C
    })
}

/// A live datatype.
pub struct Datatype {
    handle: MPI_Datatype,
    derived: bool,
}

impl Datatype {
    fn derived(handle: MPI_Datatype) -> Self {
        Self {
            handle,
            derived: true,
        }
    }

    pub fn predefined(primitive: Primitive) -> Self {
        // SAFETY: these statics are constants.
        let handle = unsafe {
            match primitive {
                Primitive::U8 => RSMPI_UINT8_T,
                Primitive::I16 => RSMPI_INT16_T,
                Primitive::I32 => RSMPI_INT32_T,
                Primitive::F64 => RSMPI_DOUBLE,
                Primitive::ComplexF64 => RSMPI_DOUBLE_COMPLEX,
            }
        };
        Self {
            handle,
            derived: false,
        }
    }

    pub fn contiguous(&self, count: usize) -> Self {
        // SAFETY: the handle is live.
        Self::derived(unsafe { output_of!(MPI_Type_contiguous(int(count), self.handle)) })
    }

    pub fn vector(&self, count: usize, length: usize, stride: MPI_Aint, in_bytes: bool) -> Self {
        let (count, length, of) = (int(count), int(length), self.handle);
        // SAFETY: the handle is live.
        Self::derived(unsafe {
            match in_bytes {
                true => output_of!(MPI_Type_create_hvector(count, length, stride, of)),
                false => output_of!(MPI_Type_vector(count, length, int(stride), of)),
            }
        })
    }

    pub fn indexed(
        &self,
        lengths: &[usize],
        starts: &[MPI_Aint],
        in_bytes: bool,
        uniform: bool,
    ) -> Self {
        assert_eq!(lengths.len(), starts.len());
        let (count, first) = (int(lengths.len()), int(*lengths.first().unwrap_or(&0)));
        let (lengths, indices) = (ints(lengths, |&n| n), ints(starts, |&n| n));
        let (each, indices, bytes) = (lengths.as_ptr(), indices.as_ptr(), starts.as_ptr());
        let of = self.handle;
        // SAFETY: the handle is live, and each array has `count` entries.
        Self::derived(unsafe {
            match (in_bytes, uniform) {
                (false, false) => output_of!(MPI_Type_indexed(count, each, indices, of)),
                (false, true) => {
                    output_of!(MPI_Type_create_indexed_block(count, first, indices, of))
                }
                (true, false) => output_of!(MPI_Type_create_hindexed(count, each, bytes, of)),
                (true, true) => output_of!(MPI_Type_create_hindexed_block(count, first, bytes, of)),
            }
        })
    }

    pub fn structure(members: &[&Self], lengths: &[usize], starts: &[MPI_Aint]) -> Self {
        assert!(lengths.len() == members.len() && starts.len() == members.len());
        let handles: Vec<_> = members.iter().map(|member| member.handle).collect();
        let (count, lengths) = (int(members.len()), ints(lengths, |&n| n));
        // SAFETY: the handles are live, and each array has `count` entries.
        Self::derived(unsafe {
            output_of!(MPI_Type_create_struct(
                count,
                lengths.as_ptr(),
                starts.as_ptr(),
                handles.as_ptr()
            ))
        })
    }

    pub fn subarray(&self, axes: &[Slice], fortran: bool) -> Self {
        let totals = ints(axes, Slice::total);
        let lengths = ints(axes, |axis| axis.length);
        let starts = ints(axes, |axis| axis.before);
        // SAFETY: the handle is live, and each array has an entry per axis.
        Self::derived(unsafe {
            output_of!(MPI_Type_create_subarray(
                int(axes.len()),
                totals.as_ptr(),
                lengths.as_ptr(),
                starts.as_ptr(),
                order(fortran),
                self.handle
            ))
        })
    }

    pub fn darray(&self, axes: &[Distribution], fortran: bool) -> Self {
        let lengths = ints(axes, |axis| axis.length);
        let kinds = ints(axes, |axis| match (axis.cycle, axis.processes) {
            (Some(_), _) => MPI_DISTRIBUTE_CYCLIC,
            (None, 1) => MPI_DISTRIBUTE_NONE,
            (None, _) => MPI_DISTRIBUTE_BLOCK,
        });
        let blocks = ints(axes, |axis| {
            axis.cycle.map_or(MPI_DISTRIBUTE_DFLT_DARG, int)
        });
        let grid = ints(axes, |axis| axis.processes);
        // The grid of processes is in row-major order even for a Fortran array.
        let rank = axes.iter().fold(0, |rank, axis| {
            rank * axis.processes + axis.coordinate % axis.processes
        });
        // SAFETY: the handle is live, and each array has an entry per axis.
        Self::derived(unsafe {
            output_of!(MPI_Type_create_darray(
                grid.iter().product(),
                int(rank),
                int(axes.len()),
                lengths.as_ptr(),
                kinds.as_ptr(),
                blocks.as_ptr(),
                grid.as_ptr(),
                order(fortran),
                self.handle
            ))
        })
    }

    pub fn resized(&self, lower: MPI_Aint, extent: usize) -> Self {
        let extent = extent as MPI_Aint;
        // SAFETY: the handle is live.
        Self::derived(unsafe { output_of!(MPI_Type_create_resized(self.handle, lower, extent)) })
    }

    pub fn commit(&mut self) {
        // SAFETY: the handle is live.
        unsafe { MPI_Type_commit(&mut self.handle) };
    }

    pub fn size(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { output_of!(MPI_Type_size_x(self.handle)) as usize }
    }

    pub fn extent(&self) -> usize {
        // SAFETY: the handle is live.
        let extent = unsafe { output_of!(MPI_Type_get_extent(self.handle, &mut 0)) };
        extent.try_into().expect("no shape has a negative extent")
    }

    /// The offset of an element's first byte of data, and the distance to just past its last.
    pub fn data_bounds(&self) -> (MPI_Aint, usize) {
        // Open MPI's answer for an empty type is arbitrary.
        if self.size() == 0 {
            return (0, 0);
        }
        let mut start = 0;
        // SAFETY: the handle is live.
        let len = unsafe { output_of!(MPI_Type_get_true_extent(self.handle, &mut start)) };
        (start, len as usize)
    }
}

impl Drop for Datatype {
    fn drop(&mut self) {
        if self.derived {
            // SAFETY: the handle is live and this is its only owner.
            unsafe { MPI_Type_free(&mut self.handle) };
        }
    }
}

/// Memory that holds every byte of `count` elements of a committed datatype, and guards.
#[derive(Clone)]
pub struct Array<'a> {
    datatype: &'a Datatype,
    count: usize,
    memory: Vec<u8>,
    /// Where offset 0 of the first element lies in `memory`, or would lie.
    origin: isize,
}

impl<'a> Array<'a> {
    pub fn new(
        datatype: &'a Datatype,
        count: usize,
        contents: impl FnOnce(usize) -> Vec<u8>,
    ) -> Self {
        let (start, len) = datatype.data_bounds();
        let total = count.saturating_sub(1) * datatype.extent() + len + 2 * GUARD;
        let memory = contents(total);
        assert_eq!(memory.len(), total);
        let origin = GUARD as isize - start;
        Self {
            datatype,
            count,
            memory,
            origin,
        }
    }

    pub fn memory(&self) -> &[u8] {
        &self.memory
    }

    /// The bytes of each element that these offsets and lengths select.
    pub fn gather(&self, runs: &[(MPI_Aint, usize)]) -> Vec<u8> {
        let (extent, size) = (self.datatype.extent(), self.memory.len());
        let bytes: usize = runs.iter().map(|(_, len)| len).sum();
        let mut gathered = vec![0_u8; self.count * bytes];
        let (mut to, from) = (gathered.as_mut_ptr(), self.memory.as_ptr());
        // Most runs have a few bytes, and the tests are built without optimisation. Iterators and
        // subslices would then be calls, and take most of the program's time.
        for element in 0..self.count {
            let (origin, mut rest) = (self.origin + (element * extent) as isize, runs);
            while let [(offset, len), later @ ..] = rest {
                let start = (origin + *offset) as usize;
                assert!(start + *len <= size);
                // SAFETY: the run lies in `memory`, and `gathered` has room for all runs.
                unsafe { libc::memcpy(to as _, from.wrapping_add(start) as _, *len) };
                (to, rest) = (to.wrapping_add(*len), later);
            }
        }
        gathered
    }

    fn address(&self) -> *const c_void {
        self.memory.as_ptr().wrapping_offset(self.origin).cast()
    }

    fn address_mut(&mut self) -> *mut c_void {
        self.memory.as_mut_ptr().wrapping_offset(self.origin).cast()
    }

    pub fn pack(&self) -> Vec<u8> {
        let mut packed = vec![0_u8; self.count * self.datatype.size()];
        let (to, room) = (packed.as_mut_ptr().cast(), int(packed.len()));
        let (count, datatype) = (int(self.count), self.datatype.handle);
        // SAFETY: `memory` holds the elements, and `packed` has `room` bytes.
        unsafe { MPI_Pack(self.address(), count, datatype, to, room, &mut 0, world()) };
        packed
    }

    pub fn unpack(&mut self, packed: &[u8]) {
        let (from, len) = (packed.as_ptr().cast(), int(packed.len()));
        let (to, count, datatype) = (self.address_mut(), int(self.count), self.datatype.handle);
        // SAFETY: `memory` holds the elements, and `packed` has `len` bytes.
        unsafe { MPI_Unpack(from, len, &mut 0, to, count, datatype, world()) };
    }
}

fn world() -> MPI_Comm {
    // SAFETY: the static is a constant.
    unsafe { RSMPI_COMM_WORLD }
}

/// Initialised MPI, with the ranks in a ring.
pub struct World {
    rank: c_int,
    size: c_int,
}

impl World {
    pub fn init() -> Self {
        // SAFETY: MPI_Init accepts null arguments, and comes before the other two calls.
        unsafe {
            MPI_Init(ptr::null_mut(), ptr::null_mut());
            Self {
                rank: output_of!(MPI_Comm_rank(world())),
                size: output_of!(MPI_Comm_size(world())),
            }
        }
    }

    pub fn rank(&self) -> c_int {
        self.rank
    }

    pub fn previous(&self) -> c_int {
        (self.rank + self.size - 1) % self.size
    }

    pub fn barrier(&self) {
        // SAFETY: MPI is initialised while `self` lives.
        unsafe { MPI_Barrier(world()) };
    }

    /// Sends to the next rank and receives from the previous one. Returns the bytes received.
    pub fn shift(&self, outgoing: &Array, incoming: &mut Array, expected: bool) -> usize {
        let (next, previous) = ((self.rank + 1) % self.size, self.previous());
        let send = || {
            let (count, datatype) = (int(outgoing.count), outgoing.datatype.handle);
            // SAFETY: the array holds its elements, and stays borrowed until the wait below.
            unsafe {
                output_of!(MPI_Isend(
                    outgoing.address(),
                    count,
                    datatype,
                    next,
                    0,
                    world()
                ))
            }
        };
        let mut receive = || {
            let (count, datatype) = (int(incoming.count), incoming.datatype.handle);
            let to = incoming.address_mut();
            // SAFETY: the array holds its elements, and stays borrowed until the wait below.
            unsafe { output_of!(MPI_Irecv(to, count, datatype, previous, 0, world())) }
        };
        let mut status = MaybeUninit::zeroed();
        let (mut sending, mut receiving);
        if expected {
            receiving = receive();
            self.barrier();
            sending = send();
        } else {
            sending = send();
            // SAFETY: the status is writable.
            unsafe { MPI_Probe(previous, 0, world(), status.as_mut_ptr()) };
            receiving = receive();
        }
        // SAFETY: both requests are active, and the last wait fills the status.
        unsafe {
            MPI_Wait(&mut sending, status.as_mut_ptr());
            MPI_Wait(&mut receiving, status.as_mut_ptr());
            output_of!(MPI_Get_elements_x(status.as_ptr(), RSMPI_UINT8_T)) as usize
        }
    }

    pub fn finalize(self) {
        // SAFETY: MPI is initialised, and no request is active.
        unsafe { MPI_Finalize() };
    }
}

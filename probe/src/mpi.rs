//! The exchange by MPI messages. An MPI error ends the job, so no result needs a check.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use crate::library::{self, call};
use crate::payload::{SIZES, check, payload, peer_of};

/// Open MPI's handles are pointers, and the predefined ones are the addresses of its variables.
type Pointer = *mut c_void;

pub fn exchange(directory: &Path) -> Result<(), String> {
    library::load(directory, "libmpi.so.40")?;
    let world = library::address("ompi_mpi_comm_world")?;
    let byte = library::address("ompi_mpi_byte")?;
    let (mut rank, mut ranks) = (0, 0);
    // SAFETY: the types are those of `mpi.h`, and MPI_Init takes two null pointers.
    unsafe {
        call!("MPI_Init"(null_mut() => Pointer, null_mut() => Pointer) -> c_int);
        call!("MPI_Comm_rank"(world => Pointer, &mut rank => *mut c_int) -> c_int);
        call!("MPI_Comm_size"(world => Pointer, &mut ranks => *mut c_int) -> c_int);
    }
    let peer = peer_of(rank, ranks)?;
    for len in SIZES {
        let (sent, mut received) = (payload(rank, len), vec![0; len]);
        let (count, tag) = (len as c_int, 0);
        // SAFETY: the types are those of `mpi.h`, both buffers hold `count` bytes, and a null
        // status is Open MPI's MPI_STATUS_IGNORE.
        unsafe {
            call!("MPI_Sendrecv"(
                sent.as_ptr() => *const u8, count => c_int, byte => Pointer, peer => c_int, tag => c_int,
                received.as_mut_ptr() => *mut u8, count => c_int, byte => Pointer, peer => c_int, tag => c_int,
                world => Pointer, null_mut() => Pointer
            ) -> c_int)
        };
        check(&received, peer)?;
    }
    // SAFETY: the type is that of `mpi.h`.
    unsafe { call!("MPI_Finalize"() -> c_int) };
    Ok(())
}

//! `MPI_COMM_WORLD`. An MPI error ends the job, so no result needs a check.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::path::Path;
use std::ptr::null_mut;

use crate::library::{self, call};

/// Open MPI's handles are pointers, and the predefined ones are the addresses of its variables.
type Pointer = *mut c_void;
type Send = unsafe extern "C" fn(*const u8, c_int, Pointer, c_int, c_int, Pointer) -> c_int;
type Receive =
    unsafe extern "C" fn(*mut u8, c_int, Pointer, c_int, c_int, Pointer, Pointer) -> c_int;

const TAG: c_int = 0;
const MPI_MAX_LIBRARY_VERSION_STRING: usize = 256;

pub struct World {
    pub rank: c_int,
    pub ranks: c_int,
    comm: Pointer,
    byte: Pointer,
    // These two are timed, and finding a name takes longer than a short message.
    send: Send,
    receive: Receive,
}

fn count(buffer: &[u8]) -> c_int {
    buffer.len().try_into().expect("no buffer has 2 GiB")
}

impl World {
    pub fn start(directory: &Path) -> Result<Self, String> {
        library::load(directory, "libmpi.so.40")?;
        let comm = library::address("ompi_mpi_comm_world")?;
        let (mut rank, mut ranks) = (0, 0);
        // SAFETY: the types are those of `mpi.h`, and MPI_Init takes two null pointers.
        unsafe {
            call!("MPI_Init"(null_mut() => Pointer, null_mut() => Pointer) -> c_int);
            call!("MPI_Comm_rank"(comm => Pointer, &mut rank => *mut c_int) -> c_int);
            call!("MPI_Comm_size"(comm => Pointer, &mut ranks => *mut c_int) -> c_int);
            Ok(Self {
                rank,
                ranks,
                comm,
                byte: library::address("ompi_mpi_byte")?,
                send: transmute::<Pointer, Send>(library::address("MPI_Send")?),
                receive: transmute::<Pointer, Receive>(library::address("MPI_Recv")?),
            })
        }
    }

    pub fn send(&self, data: &[u8], to: c_int) {
        // SAFETY: MPI is running, and the buffer holds that many bytes.
        unsafe { (self.send)(data.as_ptr(), count(data), self.byte, to, TAG, self.comm) };
    }

    pub fn receive(&self, buffer: &mut [u8], from: c_int) {
        let (count, start) = (count(buffer), buffer.as_mut_ptr());
        // SAFETY: MPI is running, the buffer holds `count` bytes, and a null status is Open MPI's
        // MPI_STATUS_IGNORE.
        unsafe { (self.receive)(start, count, self.byte, from, TAG, self.comm, null_mut()) };
    }

    /// Sends `sent`, and returns as many bytes from the peer.
    pub fn trade(&self, sent: &[u8], peer: c_int) -> Result<Vec<u8>, String> {
        let (mut received, count) = (vec![0; sent.len()], count(sent));
        // SAFETY: the types are those of `mpi.h`, both buffers hold `count` bytes, and a null
        // status is Open MPI's MPI_STATUS_IGNORE.
        unsafe {
            call!("MPI_Sendrecv"(
                sent.as_ptr() => *const u8, count => c_int, self.byte => Pointer, peer => c_int, TAG => c_int,
                received.as_mut_ptr() => *mut u8, count => c_int, self.byte => Pointer, peer => c_int, TAG => c_int,
                self.comm => Pointer, null_mut() => Pointer
            ) -> c_int)
        };
        Ok(received)
    }

    /// Such as `4.1.4`.
    pub fn version(&self) -> Result<String, String> {
        let (mut text, mut len) = ([0; MPI_MAX_LIBRARY_VERSION_STRING + 1], 0);
        // SAFETY: the types are those of `mpi.h`, and the buffer has the size that it asks for.
        unsafe {
            call!("MPI_Get_library_version"(text.as_mut_ptr() => *mut u8, &mut len => *mut c_int) -> c_int)
        };
        let banner = CStr::from_bytes_until_nul(&text).unwrap_or_default();
        let banner = banner.to_string_lossy();
        let first = banner.split(',').next().unwrap_or_default();
        Ok(first.trim_start_matches("Open MPI v").to_owned())
    }

    pub fn end(self) -> Result<(), String> {
        // SAFETY: the type is that of `mpi.h`.
        unsafe { call!("MPI_Finalize"() -> c_int) };
        Ok(())
    }
}

//! Cross-memory attach: copying straight from or to another process.

use super::socket;
use crate::link::Denied;
use crate::sys::Socket;
use crate::types::address::Address;

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> isize;

/// Under Yama's usual setting only a process's ancestors may attach to it, and ranks are siblings.
pub(super) fn admit_siblings() {
    // Without Yama this fails, and nothing was needed.
    let _ = rustix::process::set_ptracer(rustix::process::PTracer::Any);
}

/// What is known about access to one peer's memory.
#[derive(Default)]
pub(super) enum Access {
    #[default]
    Unknown,
    Untried {
        pid: libc::pid_t,
        key: [u8; 16],
        key_location: u64,
    },
    Granted(libc::pid_t),
    Refused,
}

impl Access {
    /// Learns who is at the other end of `socket`, unless that is known.
    pub fn identify(&mut self, socket: &Socket, address: &Address) {
        if let Self::Unknown = self {
            *self = match (socket::peer_pid(socket), address.shm) {
                (Some(pid), Some(shm)) => Self::Untried {
                    pid,
                    key: address.key,
                    key_location: shm.key_location,
                },
                _ => Self::Refused,
            };
        }
    }

    /// The first call reads the peer's key from its memory, which proves both the permission and
    /// that the process id is the peer's.
    pub fn is_granted(&mut self) -> bool {
        if let Self::Untried {
            pid,
            key,
            key_location,
        } = *self
        {
            *self = Self::Granted(pid);
            let mut found = [0; 16];
            if self.read(key_location, &mut found).is_err() || found != key {
                *self = Self::Refused;
            }
        }
        matches!(self, Self::Granted(_))
    }

    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Result<(), Denied> {
        // SAFETY: `into` is writable for its length.
        unsafe {
            self.copy(
                libc::process_vm_readv,
                address,
                into.as_mut_ptr(),
                into.len(),
            )
        }
    }

    pub fn write(&mut self, address: u64, from: &[u8]) -> Result<(), Denied> {
        let local = from.as_ptr().cast_mut();
        // SAFETY: `from` is readable for its length, and this call only reads it.
        unsafe { self.copy(libc::process_vm_writev, address, local, from.len()) }
    }

    /// # Safety
    /// `len` bytes at `local` must be valid for what `call` does with them.
    unsafe fn copy(
        &mut self,
        call: Call,
        remote: u64,
        local: *mut u8,
        len: usize,
    ) -> Result<(), Denied> {
        let (true, &Self::Granted(pid)) = (self.is_granted(), &*self) else {
            return Err(Denied);
        };
        let mut done = 0;
        while done < len {
            let rest = |base: *mut u8| libc::iovec {
                iov_base: base.wrapping_add(done).cast(),
                iov_len: len - done,
            };
            let (here, there) = (
                rest(local),
                rest(std::ptr::without_provenance_mut(remote as usize)),
            );
            // SAFETY: the caller vouches for the local range; the kernel checks the remote one.
            let copied = unsafe { call(pid, &here, 1, &there, 1, 0) };
            if copied <= 0 {
                // EFAULT concerns this buffer alone, such as memory that cannot be pinned.
                if std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
                    *self = Self::Refused;
                }
                return Err(Denied);
            }
            done += copied as usize;
        }
        Ok(())
    }
}

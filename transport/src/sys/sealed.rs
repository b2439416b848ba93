//! Files that have no name, for memory that processes share.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};

/// A sparse file of `len` bytes that nobody can shorten under a mapping.
pub(crate) fn sealed_file(name: &str, len: usize) -> io::Result<OwnedFd> {
    // The kernel would send SIGXFSZ.
    if let Some(limit) = getrlimit(Resource::Fsize)
        .current
        .filter(|&limit| limit < len as u64)
    {
        return Err(io::Error::other(format!(
            "it needs a file of {len} bytes, and `ulimit -f` allows {limit}"
        )));
    }
    let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

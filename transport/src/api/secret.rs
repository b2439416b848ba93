//! The secret that a listener shares with its callers.

use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Error;
use super::driver::warn;
use crate::sys::proof::Secret;

/// Whoever answers a call can test guesses at leisure.
const SHORTEST: usize = 16;
const LONGEST: usize = 4096;
const RECIPE: &str = "(umask 077; head -c 32 /dev/urandom | base64 >FILE)";

pub(super) fn from_bytes(bytes: &[u8]) -> Result<Secret, Error> {
    match bytes.len() {
        SHORTEST..=LONGEST => Ok(Secret::new(bytes)),
        _ => Err(Error::invalid(format!(
            "a secret must have from {SHORTEST} to {LONGEST} bytes"
        ))),
    }
}

/// What an editor puts around the text does not count, so that a pasted copy is the same secret.
pub(super) fn from_file(path: &Path) -> Result<Secret, Error> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "cannot use secret_file={}: {cause}",
            path.display()
        ))
    };
    let mut bytes = Vec::new();
    let mode = std::fs::File::open(path).and_then(|file| {
        (&file).take(2 * LONGEST as u64).read_to_end(&mut bytes)?;
        Ok(file.metadata()?.mode())
    });
    if mode.map_err(|cause| failed(&cause))? & libc::S_IROTH != 0 {
        warn(&format!(
            "other users may read {}; `chmod 600` it",
            path.display()
        ));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    from_bytes(text.trim_ascii())
        .map_err(|cause| failed(&format_args!("{cause}; make one with {RECIPE}")))
}

/// What to prove at `address`. On loopback, having no secret counts as one that all know.
pub(super) fn needed_at(address: &SocketAddr, given: Option<&Secret>) -> Result<Secret, String> {
    match given {
        Some(secret) => Ok(secret.clone()),
        None if address.ip().to_canonical().is_loopback() => Ok(Secret::new(&[])),
        None => Err(format!(
            "beyond loopback both sides need a shared secret; make one with {RECIPE}, copy the file to the other host, and set RUCX_SECRET_FILE=FILE on both"
        )),
    }
}

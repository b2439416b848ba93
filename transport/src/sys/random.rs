//! The kernel's random bytes.

use crate::types::error::Error;

/// Bytes that nobody can guess.
pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    // The kernel never cuts a request of up to 256 bytes short.
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(|cause| Error::system("get random bytes", cause))?;
    Ok(bytes)
}

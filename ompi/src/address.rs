//! The launcher's exchange of addresses.

use std::ffi::{CString, c_int};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::sys::fields::TIMED_OUT;
use crate::{process, sys};

/// How often this process has started the PML. The processes of a job do that together.
static LIVES: AtomicU32 = AtomicU32::new(0);

pub enum Missing {
    Unpublished,
    Unanswered,
}

/// A launcher keeps the first answer that it got from another host, so each life needs a key of its own.
fn key(life: u32) -> CString {
    CString::new(format!("rucx.address.{life}")).expect("a number has no NUL")
}

pub(crate) fn key_of_this_life() -> CString {
    key(LIVES.load(Relaxed) - 1)
}

/// Offers this process's address to all others. The error is Open MPI's code.
pub fn publish(address: &[u8]) -> Result<(), i32> {
    let life = LIVES.fetch_add(1, Relaxed);
    // Other jobs do not know the count, and ask for the first.
    for life in std::iter::once(0).chain((life > 0).then_some(life)) {
        // SAFETY: the key and the bytes are only read, and copied before the call returns.
        match unsafe {
            sys::rucx_address_publish(key(life).as_ptr(), address.as_ptr(), address.len())
        } {
            0 => {}
            code => return Err(code),
        }
    }
    Ok(())
}

/// What the process called `name` has published. It may block on the launcher for `patience`, or
/// without end if that is zero. Two threads that ask at once can hang in PMIx.
pub fn fetch(name: u64, patience: Duration) -> Result<Vec<u8>, Missing> {
    let key = match process::shares_job(name) {
        true => key_of_this_life(),
        false => key(0),
    };
    let seconds = patience.as_secs_f64().ceil() as c_int;
    let (mut bytes, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the key is a C string. A success gives `len` bytes from malloc, which are ours.
    unsafe {
        match sys::rucx_address_fetch(name, key.as_ptr(), seconds, &mut bytes, &mut len) {
            0 if !bytes.is_null() => {
                let address = std::slice::from_raw_parts(bytes, len).to_vec();
                libc::free(bytes.cast());
                Ok(address)
            }
            TIMED_OUT => Err(Missing::Unanswered),
            _ => Err(Missing::Unpublished),
        }
    }
}

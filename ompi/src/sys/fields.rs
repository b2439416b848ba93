//! The fields of Open MPI's structs that are read and written in line, and its constants. The shim's
//! `offsets.c` takes both from the headers at build time.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

/// The place of a `T` within a struct.
pub struct Field<T>(usize, PhantomData<T>);

impl<T> Field<T> {
    const fn at(offset: usize) -> Self {
        Self(offset, PhantomData)
    }

    #[inline(always)]
    pub fn of<S>(&self, owner: NonNull<S>) -> *mut T {
        owner.as_ptr().wrapping_byte_add(self.0).cast()
    }
}

include!(concat!(env!("OUT_DIR"), "/fields.rs"));

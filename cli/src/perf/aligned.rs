//! Buffers that start at a cache line, as those of other libraries' benchmarks do.

use std::ops::{Deref, DerefMut};

const LINE: usize = 64;

pub struct Aligned(Box<[u8]>);

impl Aligned {
    pub fn zeroed(len: usize) -> Self {
        Self(vec![0; len + LINE].into())
    }

    #[inline]
    fn range(&self) -> std::ops::Range<usize> {
        let start = self.0.as_ptr().addr().wrapping_neg() % LINE;
        start..start + self.0.len() - LINE
    }
}

impl Deref for Aligned {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[self.range()]
    }
}

impl DerefMut for Aligned {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let range = self.range();
        &mut self.0[range]
    }
}

impl AsRef<[u8]> for Aligned {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Aligned {
    #[inline]
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

/// One that many sends have at once.
#[derive(Clone)]
pub struct Shared(pub std::sync::Arc<Aligned>);

impl AsRef<[u8]> for Shared {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

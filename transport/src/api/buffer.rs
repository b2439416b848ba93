//! What a program lends to a send or a receive.

use std::ops::Range;
use std::sync::Arc;

use super::Error;
use crate::datatype::{Block, BlockMut, Buffer, Plan, Shape};

/// Which bytes of each element of an array travel. Sender and receiver may use different datatypes.
///
/// ```
/// use rucx::Datatype;
///
/// let whole_f64 = Datatype::contiguous(8)?;
/// let third_column = Datatype::new(100 * 8, Some(16..24))?;
/// let id_and_mass = Datatype::new(32, [0..4, 24..32])?;
/// assert_eq!(id_and_mass.size(), 12);
/// # Ok::<(), rucx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Datatype {
    extent: usize,
    size: usize,
    /// `None` if the elements travel as they lie.
    plan: Option<Arc<Plan>>,
}

impl Datatype {
    /// Elements that lie `extent` bytes apart, of which `fields` travel, in the order given. The
    /// fields must lie within the extent, and hold from one byte to as many as the extent.
    pub fn new(
        extent: usize,
        fields: impl IntoIterator<Item = Range<usize>>,
    ) -> Result<Self, Error> {
        let stride = isize::try_from(extent)
            .map_err(|_| Error::invalid(format!("an extent of {extent} bytes is too long")))?;
        let (mut shapes, mut size, mut is_dense) = (Vec::new(), 0usize, true);
        for field in fields {
            if field.start > field.end || field.end > extent {
                return Err(Error::invalid(format!(
                    "the field {field:?} does not lie within an extent of {extent} bytes"
                )));
            }
            is_dense &= field.start == size;
            size = size.saturating_add(field.len());
            shapes.push(Shape::Blocks {
                offset: field.start as isize,
                len: field.len(),
                count: 1,
                stride: 0,
            });
        }
        if size == 0 || size > extent {
            return Err(Error::invalid(format!(
                "the fields hold {size} bytes, and must hold from 1 to the extent of {extent}"
            )));
        }
        let plan = (!is_dense || size < extent).then(|| Arc::new(Plan::new(&shapes, stride)));
        Ok(Self { extent, size, plan })
    }

    /// Elements of `size` bytes with no gaps. A stream receive then takes only whole ones.
    pub fn contiguous(size: usize) -> Result<Self, Error> {
        Self::new(size, Some(0..size))
    }

    /// The bytes of one element that travel.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// A buffer seen as an array of a [`Datatype`]. Bytes after the last whole extent are left out.
#[derive(Clone, Debug)]
pub struct Typed<B>(pub B, pub Datatype);

/// Bytes to send: anything that is `AsRef<[u8]>`, or a [`Typed`] one.
pub trait Source: sealed::Source {}

/// Room to receive into: anything that is `AsMut<[u8]>`, or a [`Typed`] one. Its length counts,
/// and not its capacity.
pub trait Sink: sealed::Sink {}

impl<B: sealed::Source + ?Sized> Source for B {}
impl<B: sealed::Sink + ?Sized> Sink for B {}

mod sealed {
    use super::{Datatype, Typed};

    pub trait Source {
        fn readable(&self) -> (&[u8], Option<&Datatype>);
    }

    pub trait Sink {
        fn writable(&mut self) -> (&mut [u8], Option<&Datatype>);
    }

    impl<B: AsRef<[u8]> + ?Sized> Source for B {
        fn readable(&self) -> (&[u8], Option<&Datatype>) {
            (self.as_ref(), None)
        }
    }

    impl<B: AsRef<[u8]>> Source for Typed<B> {
        fn readable(&self) -> (&[u8], Option<&Datatype>) {
            (self.0.as_ref(), Some(&self.1))
        }
    }

    impl<B: AsMut<[u8]> + ?Sized> Sink for B {
        fn writable(&mut self) -> (&mut [u8], Option<&Datatype>) {
            (self.as_mut(), None)
        }
    }

    impl<B: AsMut<[u8]>> Sink for Typed<B> {
        fn writable(&mut self) -> (&mut [u8], Option<&Datatype>) {
            (self.0.as_mut(), Some(&self.1))
        }
    }
}

/// A program's memory with its lifetime taken off, as a [`Block`] or a [`BlockMut`].
pub(super) struct Loan<B = Block> {
    /// All the elements, gaps included.
    span: B,
    /// Present if there are gaps.
    planned: Option<Buffer>,
    pub element: usize,
}

impl Loan {
    /// # Safety
    /// `source` must not be moved, changed or dropped until the operation that gets the loan has
    /// ended, and that operation must only read it.
    #[inline(always)]
    pub unsafe fn of_source(source: &(impl Source + ?Sized)) -> Self {
        let (bytes, datatype) = source.readable();
        let bytes = std::ptr::from_ref(bytes).cast_mut();
        // SAFETY: as the caller promises.
        unsafe { Self::new(bytes, datatype, |base, len| Block::new(base, len)) }
    }
}

impl Loan<BlockMut> {
    /// # Safety
    /// `sink` must not be used in any way until the operation that gets the loan has ended.
    #[inline(always)]
    pub unsafe fn of_sink(sink: &mut (impl Sink + ?Sized)) -> Self {
        let (bytes, datatype) = sink.writable();
        // SAFETY: as the caller promises.
        unsafe { Self::new(bytes, datatype, |base, len| BlockMut::new(base, len)) }
    }
}

impl<B: Copy + Into<Buffer>> Loan<B> {
    /// `block` gets a part of `bytes`.
    ///
    /// # Safety
    /// As for [`Buffer::planned`], for all of `bytes`.
    #[inline(always)]
    unsafe fn new(
        bytes: *mut [u8],
        datatype: Option<&Datatype>,
        block: impl FnOnce(*mut u8, usize) -> B,
    ) -> Self {
        let extent = datatype.map_or(1, |datatype| datatype.extent);
        let (base, count) = (bytes.cast(), bytes.len() / extent);
        let plan = datatype.and_then(|datatype| datatype.plan.clone());
        Self {
            span: block(base, count * extent),
            // SAFETY: `Datatype::new` has checked that each field lies within its extent, and `bytes`
            // holds `count` extents.
            planned: plan.map(|plan| unsafe { Buffer::planned(base, count, plan) }),
            element: datatype.map_or(1, Datatype::size),
        }
    }

    /// The bytes that travel, if they lie in one piece.
    #[inline(always)]
    pub fn block(&self) -> Option<B> {
        self.planned.is_none().then_some(self.span)
    }

    #[inline(always)]
    pub fn into_buffer(self) -> Buffer {
        self.planned.unwrap_or_else(|| self.span.into())
    }
}

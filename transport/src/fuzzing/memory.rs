//! Buffers and regions between guards. They are filled and checked in bulk, since a loop over
//! bytes would take most of a fuzzer's time.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::datatype::{BlockMut, Buffer, CustomLayout, Kernel, Number, Operator, Plan, Shape};
use crate::memory::{Control, ExposedRange, Exposure, FilePlace, MappedRange};

/// What lent bytes start as.
pub(super) const LENT: u8 = 0x5E;
/// What all other bytes hold.
const FORBIDDEN: u8 = 0x6A;
const GUARD: usize = 64;
/// A strided buffer is runs of this length, each followed by a guard.
const RUN: usize = 1000;

pub(super) fn is_all<const BYTE: u8>(bytes: &[u8]) -> bool {
    let expected = const { &[BYTE; 4096] };
    (bytes.chunks(expected.len())).all(|chunk| *chunk == expected[..chunk.len()])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Contiguous,
    Strided,
    Custom,
}

pub(super) struct Memory {
    form: Form,
    len: usize,
    cells: Vec<u8>,
}

impl Memory {
    /// A strided buffer's length is rounded up to whole runs.
    pub fn new(form: Form, len: usize) -> Self {
        let (count, run) = match form {
            Form::Strided => (len.div_ceil(RUN), RUN),
            _ => (1, len),
        };
        let mut memory = Self {
            form,
            len: count * run,
            cells: vec![FORBIDDEN; GUARD + count * (run + GUARD)],
        };
        memory.fill(LENT);
        memory
    }

    fn fill(&mut self, byte: u8) {
        let run = match self.form {
            Form::Strided => RUN,
            _ => self.len,
        };
        for chunk in self.cells[GUARD..].chunks_mut(run + GUARD) {
            chunk[..run].fill(byte);
        }
    }

    fn base(&mut self) -> *mut u8 {
        self.cells.as_mut_ptr().wrapping_add(GUARD)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn block(&mut self) -> BlockMut {
        // SAFETY: the cells span the block, and a session drops its engine before its memory.
        unsafe { BlockMut::new(self.base(), self.len) }
    }

    pub fn range(&mut self) -> MappedRange {
        // SAFETY: as in `block`.
        unsafe { MappedRange::new(self.base(), self.len) }
    }

    pub fn buffer(&mut self) -> Buffer {
        match self.form {
            Form::Contiguous => self.block().into(),
            Form::Strided => {
                let run = Shape::Blocks {
                    offset: 0,
                    len: RUN,
                    count: 1,
                    stride: 0,
                };
                let plan = Arc::new(Plan::new(&[run], (RUN + GUARD) as isize));
                // SAFETY: as in `block`, for every run.
                unsafe { Buffer::planned(self.base(), self.len / RUN, plan) }
            }
            Form::Custom => strict(self.block().into()),
        }
    }

    /// For contiguous memory that has not been reclaimed.
    pub fn is_as_lent(&self) -> bool {
        is_all::<LENT>(&self.cells[GUARD..][..self.len])
    }

    /// Takes the memory back from the engine, so that any later read or write shows.
    pub fn reclaim(&mut self) {
        self.fill(FORBIDDEN);
    }

    /// For memory that has been reclaimed.
    pub fn check(&self) {
        assert!(is_all::<FORBIDDEN>(&self.cells), "a stray or late write");
    }
}

/// The codes of the accumulates that a test's window knows.
pub(crate) const SUM: u8 = 0;
pub(crate) const XOR: u8 = 1;

pub(crate) fn kernels(code: u8, width: u8) -> Option<Kernel> {
    let operator = match code {
        SUM => Operator::Sum,
        XOR => Operator::Xor,
        _ => return None,
    };
    operator.kernel(Number::Unsigned(width.into()))
}

#[derive(Clone)]
#[repr(C, align(64))]
struct Line([u8; Control::ALIGN]);

const _: () = assert!(align_of::<Line>() == Control::ALIGN);

/// A window's control block. It must outlive the engine's use of the window.
pub(crate) struct ControlBlock {
    control: Control,
    _lines: Vec<Line>,
}

impl ControlBlock {
    pub fn new() -> Self {
        let mut _lines = vec![Line([0; Control::ALIGN]); Control::LEN / Control::ALIGN];
        let place = NonNull::new(_lines.as_mut_ptr().cast()).expect("it is allocated");
        // SAFETY: the lines are aligned zeros, and stay in place until this is dropped.
        let control = unsafe { Control::at(place) };
        Self { control, _lines }
    }

    pub fn get(&self) -> Control {
        self.control
    }

    /// A window of all of `range`, or a dynamic one of its `regions`, and the displacement of its first byte.
    pub fn expose(
        &self,
        range: MappedRange,
        regions: Option<&[Range<usize>]>,
    ) -> (Exposure, usize) {
        let place = FilePlace::default();
        let whole = regions.is_none().then_some(ExposedRange { range, place });
        let mut exposure = Exposure::new((self.control, place), whole, 1, kernels);
        for region in regions.unwrap_or_default() {
            let start = (range.locate(region.start, region.len())).expect("it lies within");
            // SAFETY: it is a part of `range`.
            let range = unsafe { MappedRange::new(start, region.len()) };
            assert!(exposure.attach(ExposedRange { range, place }).is_ok());
        }
        (exposure, regions.map_or(0, |_| range.block().base().addr()))
    }
}

/// `buffer` behind callbacks that pack only whole elements of seven bytes, and hold the engine to the
/// contract of [`CustomLayout`].
pub(crate) fn strict(buffer: Buffer) -> Buffer {
    let layout = Strict {
        buffer,
        stops: vec![0],
        unpacked: Vec::new(),
    };
    Buffer::custom(layout.buffer.len(), Box::new(layout))
}

struct Strict {
    buffer: Buffer,
    stops: Vec<usize>,
    unpacked: Vec<Range<usize>>,
}

impl CustomLayout for Strict {
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        const ELEMENT: usize = 7;
        assert!(self.stops.contains(&offset), "it never stopped there");
        let mut len = into.len();
        if offset + len < self.buffer.len() {
            assert!(len >= 1024, "too little room to pack");
            len -= len % ELEMENT;
        }
        self.stops.push(offset + len);
        self.buffer.pack(offset, &mut into[..len])
    }

    fn unpack(&mut self, offset: usize, from: &[u8]) {
        let end = offset + from.len();
        assert!(end <= self.buffer.len(), "bytes lie past the end");
        let is_apart = |old: &Range<usize>| old.end <= offset || end <= old.start;
        assert!(self.unpacked.iter().all(is_apart), "bytes came twice");
        self.unpacked.push(offset..end);
        self.buffer.unpack(offset, from);
    }
}

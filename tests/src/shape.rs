//! Descriptions of derived datatypes, which the property tests draw and `datatype_exchange` builds.
//!
//! Positions are given as gaps and orders, not as displacements. So a shape stays valid when
//! proptest shrinks it, and only [`Shape::Overlapping`] can name a byte twice.

use serde::{Deserialize, Serialize};

/// One message. Both sides are trees with the same record at every leaf, so their signatures match.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub record: Vec<Primitive>,
    pub send: Shape,
    pub receive: Shape,
    /// The count is chosen to come close to this.
    pub bytes: usize,
    /// Whether the receive is posted before the message leaves.
    pub expected: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Primitive {
    U8,
    I16,
    I32,
    F64,
    ComplexF64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shape {
    /// The record's primitives, with this many bytes between them.
    Record {
        padding: usize,
    },
    Contiguous {
        count: usize,
        of: Box<Shape>,
    },
    /// The gap is in elements, or in bytes for an hvector.
    Vector {
        count: usize,
        length: usize,
        gap: usize,
        in_bytes: bool,
        backwards: bool,
        of: Box<Shape>,
    },
    /// With `uniform`, all blocks take the first one's length and make an indexed_block.
    Indexed {
        blocks: Vec<Block>,
        in_bytes: bool,
        uniform: bool,
        of: Box<Shape>,
    },
    Struct {
        members: Vec<(Block, Shape)>,
    },
    Subarray {
        axes: Vec<Slice>,
        fortran: bool,
        of: Box<Shape>,
    },
    Darray {
        axes: Vec<Distribution>,
        fortran: bool,
        of: Box<Shape>,
    },
    /// Bounds this many bytes outside the data.
    Resized {
        before: usize,
        after: usize,
        of: Box<Shape>,
    },
    /// A matrix by columns, each resized to one element so that they interleave.
    Transposed {
        rows: usize,
        columns: usize,
        of: Box<Shape>,
    },
    /// Elements less than their extent apart, which only a send may have.
    Overlapping {
        count: usize,
        stride: usize,
        of: Box<Shape>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    pub length: usize,
    pub gap: usize,
    /// Blocks lie in memory in the order of this key.
    pub place: u8,
}

/// One axis of a subarray.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slice {
    pub before: usize,
    pub length: usize,
    pub after: usize,
}

/// One axis of a darray.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Distribution {
    pub length: usize,
    pub processes: usize,
    /// Taken modulo `processes`.
    pub coordinate: usize,
    /// The block of a cyclic distribution; `None` for a block distribution.
    pub cycle: Option<usize>,
}

impl Slice {
    pub fn total(&self) -> usize {
        self.before + self.length + self.after
    }
}

impl Shape {
    /// Roughly how many records would fit in the memory that the shape spans.
    pub fn volume(&self) -> usize {
        let room = |block: &Block| block.length + block.gap + 1;
        let (factor, of) = match self {
            Self::Record { .. } => return 1,
            Self::Struct { members } => {
                let volumes = members
                    .iter()
                    .map(|(block, of)| (block.length + 1) * of.volume());
                return volumes.sum();
            }
            Self::Contiguous { count, of } | Self::Overlapping { count, of, .. } => (*count, of),
            Self::Vector {
                count,
                length,
                gap,
                of,
                ..
            } => (count * (length + gap), of),
            Self::Indexed { blocks, of, .. } => (
                blocks.len() * blocks.iter().map(room).max().unwrap_or(0),
                of,
            ),
            Self::Subarray { axes, of, .. } => (axes.iter().map(Slice::total).product(), of),
            Self::Darray { axes, of, .. } => (axes.iter().map(|axis| axis.length).product(), of),
            Self::Resized { of, .. } => (1, of),
            Self::Transposed { rows, columns, of } => (rows * columns, of),
        };
        factor.max(1).saturating_mul(of.volume())
    }
}

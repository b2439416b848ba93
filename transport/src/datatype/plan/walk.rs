//! Packing and unpacking along a plan's loops.

use super::node::{Blocks, Node};
use crate::datatype::kernels::{Strided, copy, copy_blocks};

/// The packed bytes of an array of structs that are copied field by field in one sweep. They and
/// their structs stay in the first-level cache between fields.
const TILE: usize = 4096;

/// A cursor in packed bytes.
///
/// Every method has the same safety rule: the memory that it is told to cover, and as many bytes
/// at the cursor, are valid for the direction. Types may count from address zero or step
/// backwards, so user addresses use wrapping arithmetic.
pub(super) struct Walk<const PACK: bool>(pub *mut u8);

impl<const PACK: bool> Walk<PACK> {
    /// Covers the packed bytes `skip..skip + len` of `node`.
    pub unsafe fn node(&mut self, node: &Node, base: *mut u8, skip: usize, len: usize) {
        // SAFETY: each arm covers a part of the caller's range.
        unsafe {
            match node {
                Node::Blocks(blocks) => self.blocks(blocks, base, skip, len),
                Node::Sequence(parts) => self.sequence(parts, base, skip, len),
                Node::Repeat {
                    stride,
                    body,
                    body_size,
                    ..
                } => {
                    let cut = Cut::new(base, *stride, *body_size, skip, len);
                    if cut.head_len > 0 {
                        self.node(body, cut.head, cut.head_skip, cut.head_len);
                    }
                    self.rounds(body, *body_size, cut.whole, cut.whole_count);
                    if cut.tail_len > 0 {
                        self.node(body, cut.tail, 0, cut.tail_len);
                    }
                }
            }
        }
    }

    #[inline]
    unsafe fn blocks(&mut self, blocks: &Blocks, base: *mut u8, skip: usize, len: usize) {
        let first = base.wrapping_offset(blocks.offset);
        // SAFETY: each call covers a part of the caller's range.
        unsafe {
            if blocks.count == 1 {
                return self.run(first.wrapping_add(skip), len);
            }
            let cut = Cut::new(first, blocks.stride, blocks.len, skip, len);
            self.run(cut.head.wrapping_add(cut.head_skip), cut.head_len);
            self.column(cut.whole, 0, blocks.len, blocks.len, cut.whole_count);
            self.0 = self.0.add(blocks.len * cut.whole_count);
            self.run(cut.tail, cut.tail_len);
        }
    }

    unsafe fn sequence(&mut self, parts: &[(Node, usize)], base: *mut u8, skip: usize, len: usize) {
        let first = match skip {
            0 => 0,
            _ => parts.partition_point(|(_, end)| *end <= skip),
        };
        let mut start = first.checked_sub(1).map_or(0, |before| parts[before].1);
        let (mut at, stop) = (skip, skip + len);
        for (part, end) in &parts[first..] {
            let len = stop.min(*end) - at;
            // SAFETY: this is the part's share of the caller's range.
            unsafe {
                match part {
                    Node::Blocks(blocks) => self.blocks(blocks, base, at - start, len),
                    nested => self.node(nested, base, at - start, len),
                }
            }
            if *end >= stop {
                return;
            }
            (at, start) = (*end, *end);
        }
    }

    /// Covers `count` whole rounds of a loop.
    unsafe fn rounds(&mut self, body: &Node, size: usize, mut rounds: Strided, mut count: usize) {
        let tile = if is_struct(body) { TILE / size } else { 0 };
        while count > 0 {
            let step = tile.clamp(1, count);
            // SAFETY: either way covers the next `step` rounds.
            unsafe {
                if step > 1 {
                    self.fields(body, rounds, 0, size, step);
                    self.0 = self.0.add(size * step);
                } else {
                    self.node(body, rounds.first, 0, size);
                }
            }
            rounds.first = rounds.nth(step);
            count -= step;
        }
    }

    /// Copies `count` structs of `size` packed bytes one field at a time, so that each field's
    /// length is dispatched on once. `node` starts `at` bytes into each. Leaves the cursor.
    unsafe fn fields(&self, node: &Node, rows: Strided, at: usize, size: usize, count: usize) {
        match node {
            Node::Blocks(blocks) => {
                let mut first = rows.first.wrapping_offset(blocks.offset);
                for index in 0..blocks.count {
                    let (field, at) = (Strided { first, ..rows }, at + index * blocks.len);
                    // SAFETY: these are one field's bytes in each of the caller's structs.
                    unsafe { self.column(field, at, size, blocks.len, count) };
                    first = first.wrapping_offset(blocks.stride);
                }
            }
            Node::Sequence(parts) => {
                for (part, end) in parts {
                    // SAFETY: the part lies within each of the caller's structs.
                    unsafe { self.fields(part, rows, at + end - part.size(), size, count) };
                }
            }
            Node::Repeat { .. } => unreachable!("a struct holds no loop"),
        }
    }

    /// Copies `count` blocks of `len` bytes that lie `pitch` apart from `at` bytes past the
    /// cursor. Leaves the cursor.
    #[inline]
    unsafe fn column(&self, user: Strided, at: usize, pitch: usize, len: usize, count: usize) {
        let packed = Strided {
            first: self.0.wrapping_add(at),
            stride: pitch as isize,
        };
        let (from, to) = if PACK { (user, packed) } else { (packed, user) };
        // SAFETY: the caller vouches for both sides, and link buffers overlap no user memory.
        unsafe { copy_blocks(from, to, len, count) }
    }

    #[inline(always)]
    unsafe fn run(&mut self, user: *mut u8, len: usize) {
        let (from, to) = if PACK { (user, self.0) } else { (self.0, user) };
        // SAFETY: the caller vouches for both sides, and link buffers overlap no user memory.
        unsafe {
            copy(from, to, len);
            self.0 = self.0.add(len);
        }
    }
}

/// Whether `node` is a few short runs of blocks, too short to be worth a loop of their own.
fn is_struct(node: &Node) -> bool {
    let is_field = |node: &Node| matches!(node, Node::Blocks(blocks) if blocks.count <= 8);
    match node {
        Node::Sequence(parts) => parts.len() <= 64 && parts.iter().all(|(part, _)| is_field(part)),
        single => is_field(single),
    }
}

/// A range of packed bytes, cut where the rounds of a loop meet.
struct Cut {
    head: *mut u8,
    head_skip: usize,
    head_len: usize,
    whole: Strided,
    whole_count: usize,
    tail: *mut u8,
    tail_len: usize,
}

impl Cut {
    #[inline(always)]
    fn new(first: *mut u8, stride: isize, size: usize, skip: usize, len: usize) -> Self {
        let rounds = Strided { first, stride };
        let (index, head_skip) = if skip == 0 {
            (0, 0)
        } else {
            (skip / size, skip % size)
        };
        let head_len = if head_skip == 0 {
            0
        } else {
            len.min(size - head_skip)
        };
        let first = rounds.nth(index + usize::from(head_skip > 0));
        let (whole, whole_count) = (Strided { first, stride }, (len - head_len) / size);
        Self {
            head: rounds.nth(index),
            head_skip,
            head_len,
            whole,
            whole_count,
            tail: whole.nth(whole_count),
            tail_len: (len - head_len) % size,
        }
    }
}

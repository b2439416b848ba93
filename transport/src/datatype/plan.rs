//! Datatypes compiled into nested loops that can start at any byte.

use super::kernels::{Strided, copy, copy_blocks};

/// The packed bytes of an array of structs that are copied field by field in one sweep. They and
/// their structs stay in the first-level cache between fields.
const TILE: usize = 4096;

/// Part of a datatype. Offsets count from the element's address; a message holds the parts'
/// bytes in the order given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `count` blocks of `len` bytes, the first at `offset`.
    Blocks {
        offset: isize,
        len: usize,
        count: usize,
        stride: isize,
    },
    /// `body`, `count` times, each `stride` bytes after the last.
    Repeat {
        count: usize,
        stride: isize,
        body: Vec<Shape>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Blocks {
    offset: isize,
    len: usize,
    count: usize,
    stride: isize,
}

impl Blocks {
    fn new(offset: isize, len: usize, count: usize, stride: isize) -> Self {
        let dense = count == 1 || stride == len as isize;
        Self {
            offset,
            len: if dense { len * count } else { len },
            count: if dense { 1 } else { count },
            stride: if dense { 0 } else { stride },
        }
    }

    /// The distance from the first block to where one after the last would lie.
    fn span(&self) -> isize {
        self.stride.wrapping_mul(self.count as isize)
    }

    /// `self` followed by `next`, if one loop can cover both.
    fn joined(&self, next: &Self) -> Option<Self> {
        let distance = next.offset.wrapping_sub(self.offset);
        if self.count == 1 && next.count == 1 && distance == self.len as isize {
            return Some(Self::new(self.offset, self.len + next.len, 1, 0));
        }
        let stride = if self.count > 1 {
            self.stride
        } else {
            distance
        };
        let continues = self.len == next.len
            && distance == stride.wrapping_mul(self.count as isize)
            && (next.count == 1 || next.stride == stride);
        continues.then(|| Self::new(self.offset, self.len, self.count + next.count, stride))
    }
}

/// No node is empty.
#[derive(Debug, PartialEq, Eq)]
enum Node {
    Blocks(Blocks),
    Repeat {
        count: usize,
        stride: isize,
        body: Box<Node>,
        body_size: usize,
    },
    /// Each part, with the packed offset at which it ends.
    Sequence(Vec<(Node, usize)>),
}

impl Node {
    fn size(&self) -> usize {
        match self {
            Self::Blocks(blocks) => blocks.len * blocks.count,
            Self::Repeat {
                count, body_size, ..
            } => count * body_size,
            Self::Sequence(parts) => parts.last().map_or(0, |(_, end)| *end),
        }
    }

    fn compile(shapes: &[Shape]) -> Option<Self> {
        let mut parts: Vec<(Self, usize)> = Vec::new();
        for node in shapes.iter().filter_map(Self::compile_one) {
            let end = parts.last().map_or(0, |(_, end)| *end) + node.size();
            if let (Some((Self::Blocks(last), last_end)), Self::Blocks(next)) =
                (parts.last_mut(), &node)
                && let Some(joined) = last.joined(next)
            {
                (*last, *last_end) = (joined, end);
            } else {
                parts.push((node, end));
            }
        }
        match parts.len() {
            0 | 1 => parts.pop().map(|(node, _)| node),
            _ => Some(Self::Sequence(parts)),
        }
    }

    fn compile_one(shape: &Shape) -> Option<Self> {
        match *shape {
            Shape::Blocks { len: 0, .. }
            | Shape::Blocks { count: 0, .. }
            | Shape::Repeat { count: 0, .. } => None,
            Shape::Blocks {
                offset,
                len,
                count,
                stride,
            } => Some(Self::Blocks(Blocks::new(offset, len, count, stride))),
            Shape::Repeat {
                count,
                stride,
                ref body,
            } => Some(Self::compile(body)?.repeated(count, stride)),
        }
    }

    fn repeated(self, count: usize, stride: isize) -> Self {
        match self {
            _ if count == 1 => self,
            Self::Blocks(one) if one.count == 1 => {
                Self::Blocks(Blocks::new(one.offset, one.len, count, stride))
            }
            Self::Blocks(row) if row.span() == stride => Self::Blocks(Blocks {
                count: row.count * count,
                ..row
            }),
            body => Self::Repeat {
                count,
                stride,
                body_size: body.size(),
                body: Box::new(body),
            },
        }
    }
}

/// How to pack and unpack any number of elements of one datatype.
#[derive(Debug)]
pub struct Plan {
    size: usize,
    /// An endless array of elements, or `None` for a type without bytes.
    array: Option<Node>,
}

impl Plan {
    /// Compiles a type whose elements consist of `shapes` and lie `extent` bytes apart.
    pub fn new(shapes: &[Shape], extent: isize) -> Self {
        let element = Node::compile(shapes);
        let size = element.as_ref().map_or(0, Node::size);
        let array = element.map(|node| node.repeated(isize::MAX as usize / size, extent));
        Self { size, array }
    }

    /// The packed bytes of one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// # Safety
    /// The bytes that `offset..offset + into.len()` stand for, counted from the element at
    /// `base`, must be readable.
    pub(super) unsafe fn pack(&self, base: *mut u8, offset: usize, into: &mut [u8]) {
        if let Some(array) = &self.array {
            // SAFETY: the caller vouches for the memory, and `into` for the packed side.
            unsafe { Walk::<true>(into.as_mut_ptr()).node(array, base, offset, into.len()) }
        }
    }

    /// # Safety
    /// The bytes that `offset..offset + from.len()` stand for, counted from the element at
    /// `base`, must be writable.
    pub(super) unsafe fn unpack(&self, base: *mut u8, offset: usize, from: &[u8]) {
        if let Some(array) = &self.array {
            let packed = from.as_ptr().cast_mut();
            // SAFETY: the caller vouches for the memory, and an unpacking walk only reads `from`.
            unsafe { Walk::<false>(packed).node(array, base, offset, from.len()) }
        }
    }
}

/// A cursor in packed bytes.
///
/// Every method has the same safety rule: the memory that it is told to cover, and as many bytes
/// at the cursor, are valid for the direction. Types may count from address zero or step
/// backwards, so user addresses use wrapping arithmetic.
struct Walk<const PACK: bool>(*mut u8);

impl<const PACK: bool> Walk<PACK> {
    /// Covers the packed bytes `skip..skip + len` of `node`.
    unsafe fn node(&mut self, node: &Node, base: *mut u8, skip: usize, len: usize) {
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

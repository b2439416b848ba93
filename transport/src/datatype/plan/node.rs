//! The loops of a plan, and how a datatype's parts are merged into them.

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
pub(super) struct Blocks {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Blocks {
    pub fn new(offset: isize, len: usize, count: usize, stride: isize) -> Self {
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
pub(super) enum Node {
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
    pub fn size(&self) -> usize {
        match self {
            Self::Blocks(blocks) => blocks.len * blocks.count,
            Self::Repeat {
                count, body_size, ..
            } => count * body_size,
            Self::Sequence(parts) => parts.last().map_or(0, |(_, end)| *end),
        }
    }

    pub fn compile(shapes: &[Shape]) -> Option<Self> {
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

    pub fn repeated(self, count: usize, stride: isize) -> Self {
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

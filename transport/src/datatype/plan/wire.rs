//! A plan as it travels to the target of an access.
//!
//! It is records of four little-endian words. Blocks are `len, count, stride, offset`. A loop is
//! `0, count, stride, parts`, and its parts follow. The outermost loop is the array of elements.

use super::node::{Blocks, Node, Shape};

pub(super) const MAX_DEPTH: usize = 64;

const WORD: usize = size_of::<u64>();

fn put(words: [usize; 4], into: &mut Vec<u8>) {
    into.extend(
        words
            .into_iter()
            .flat_map(|word| (word as u64).to_le_bytes()),
    );
}

fn put_loop(count: usize, stride: isize, body: &Node, into: &mut Vec<u8>) {
    let parts = match body {
        Node::Sequence(parts) => parts.len(),
        _ => 1,
    };
    put([0, count, stride as usize, parts], into);
    put_node(body, into);
}

fn put_node(node: &Node, into: &mut Vec<u8>) {
    match node {
        Node::Blocks(it) => put(
            [it.len, it.count, it.stride as usize, it.offset as usize],
            into,
        ),
        Node::Repeat {
            count,
            stride,
            body,
            ..
        } => put_loop(*count, *stride, body, into),
        Node::Sequence(parts) => parts.iter().for_each(|(part, _)| put_part(part, into)),
    }
}

/// A loop of one round leaves a sequence within a sequence.
fn put_part(part: &Node, into: &mut Vec<u8>) {
    match part {
        Node::Sequence(_) => put_loop(1, 0, part, into),
        _ => put_node(part, into),
    }
}

/// `array` has elements of `size` packed bytes, which lie `extent` apart.
pub(super) fn encode(array: Option<&Node>, size: usize, extent: isize) -> Box<[u8]> {
    let mut bytes = Vec::new();
    match array {
        None => put([0, 1, extent as usize, 0], &mut bytes),
        // The elements' own loop has been merged with the array's.
        Some(Node::Blocks(all)) => {
            let len = all.len.min(size);
            let first = Blocks::new(all.offset, len, size / len, all.stride);
            put_loop(1, extent, &Node::Blocks(first), &mut bytes);
        }
        Some(Node::Repeat { body, .. }) => put_loop(1, extent, body, &mut bytes),
        Some(only) => put_loop(1, extent, only, &mut bytes),
    }
    bytes.into()
}

/// A shape and its packed size, which fits an `isize`.
fn take_shape(bytes: &mut &[u8], depth: usize) -> Option<(Shape, usize)> {
    let record: &[u8; 4 * WORD];
    (record, *bytes) = bytes.split_first_chunk()?;
    let words = record.as_chunks().0;
    let [len, count, stride, last] = [0, 1, 2, 3].map(|at| u64::from_le_bytes(words[at]) as usize);
    let stride = stride as isize;
    let (shape, round) = if len > 0 {
        let offset = last as isize;
        (
            Shape::Blocks {
                offset,
                len,
                count,
                stride,
            },
            len,
        )
    } else {
        let (mut body, mut round) = (Vec::new(), 0usize);
        for _ in 0..last {
            let (part, size) = take_shape(bytes, depth.checked_sub(1)?)?;
            round = round.checked_add(size)?;
            body.push(part);
        }
        (
            Shape::Repeat {
                count,
                stride,
                body,
            },
            round,
        )
    };
    let size = round
        .checked_mul(count)
        .filter(|&size| count > 0 && isize::try_from(size).is_ok())?;
    Some((shape, size))
}

/// An element's shapes, and its extent.
pub(super) fn decode(mut bytes: &[u8]) -> Option<(Vec<Shape>, isize)> {
    match take_shape(&mut bytes, MAX_DEPTH + 1)? {
        (Shape::Repeat { stride, body, .. }, _) if bytes.is_empty() => Some((body, stride)),
        _ => None,
    }
}

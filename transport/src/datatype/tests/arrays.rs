//! Arrays against a model that lists every byte's address.

use std::sync::Arc;

use crate::datatype::{Array, BlockMut, Buffer, Plan, Shape};

/// Each part is a start in the memory and a number of bytes, which lie side by side or at every other address.
fn array(memory: &mut [u8; 64], parts: &[(usize, usize, bool)]) -> (Array, Vec<usize>) {
    let (base, mut cells) = (memory.as_mut_ptr(), Vec::new());
    let byte = Shape::Blocks {
        offset: 0,
        len: 1,
        count: 1,
        stride: 0,
    };
    let plan = Arc::new(Plan::new(&[byte], 2));
    let buffers = parts.iter().map(|&(start, len, has_gaps)| {
        cells.extend((start..).step_by(1 + usize::from(has_gaps)).take(len));
        assert!(cells.iter().all(|&cell| cell < 64));
        // SAFETY: the cells lie in the memory, which each test keeps for as long as the array.
        unsafe {
            match has_gaps {
                true => Buffer::planned(base.add(start), len, plan.clone()),
                false => BlockMut::new(base.add(start), len).into(),
            }
        }
    });
    (Array::joining(buffers), cells)
}

#[test]
fn adjoining_buffers_become_one_block() {
    let mut memory = [0; 64];
    let (array, _) = array(&mut memory, &[(4, 3, false), (50, 0, false), (7, 5, false)]);
    assert_eq!(
        (array.len(), array.address(0, 8)),
        (8, Some(&raw mut memory[4]))
    );
}

#[test]
fn every_range_of_an_array_is_packed_unpacked_and_lent_in_its_place() {
    let mixed = [
        (40, 5, false),
        (45, 2, false),
        (0, 6, true),
        (30, 0, true),
        (20, 1, false),
        (50, 4, true),
    ];
    for parts in [&mixed[..], &mixed[..1], &mixed[2..3], &[]] {
        let len = parts.iter().map(|part| part.1).sum();
        for bytes in (0..=len).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let mut memory = std::array::from_fn(|cell| cell as u8);
            let (array, cells) = array(&mut memory, parts);
            let expected = Vec::from_iter(cells[bytes.clone()].iter().map(|&cell| cell as u8));
            let mut packed = vec![0; bytes.len()];
            // SAFETY: the range lies in the array, and nothing else uses the memory meanwhile.
            unsafe {
                array.pack(bytes.start, &mut packed);
                assert_eq!(packed, expected);
                if let Some(mut buffer) = array
                    .buffer(bytes.clone(), false)
                    .filter(|_| !bytes.is_empty())
                {
                    packed.fill(0xFF);
                    buffer.pack_all(&mut packed);
                    assert_eq!((buffer.len(), &packed), (bytes.len(), &expected));
                }
                array.unpack(
                    bytes.start,
                    &Vec::from_iter(expected.iter().map(|cell| !cell)),
                );
            }
            let written = (0..64).map(|cell| {
                if expected.contains(&cell) {
                    !cell
                } else {
                    cell
                }
            });
            assert!(written.eq(memory), "{bytes:?} of {parts:?}");
        }
    }
}

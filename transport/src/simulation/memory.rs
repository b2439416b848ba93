//! Buffers for the simulation, in each kind of layout, that notice any stray access.

use std::sync::Arc;

use crate::datatype::{BlockMut, Buffer, Plan, Shape};
use crate::fuzzing::memory::strict;

pub(super) const BLANK: u8 = 0xB1;
const GAP: u8 = 0x6A;
const GUARD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Contiguous,
    /// Every other byte.
    Strided,
    /// Every other byte, through callbacks.
    Custom,
}

pub(super) struct Memory {
    form: Form,
    len: usize,
    cells: Vec<u8>,
    is_reclaimed: bool,
}

impl Memory {
    pub fn new(form: Form, bytes: &[u8]) -> Self {
        let cells = vec![GAP; 2 * GUARD + 2 * bytes.len()];
        let mut memory = Self {
            form,
            len: bytes.len(),
            cells,
            is_reclaimed: false,
        };
        match form {
            Form::Contiguous => memory.block().copy_from_slice(bytes),
            _ => (memory.every_other_cell().zip(bytes)).for_each(|(cell, byte)| *cell = *byte),
        }
        memory
    }

    pub fn holding(bytes: &[u8]) -> Self {
        Self::new(Form::Contiguous, bytes)
    }

    pub fn blank(len: usize) -> Self {
        Self::holding(&vec![BLANK; len])
    }

    fn block(&mut self) -> &mut [u8] {
        &mut self.cells[GUARD..][..self.len]
    }

    fn every_other_cell(&mut self) -> impl Iterator<Item = &mut u8> {
        self.cells[GUARD..].iter_mut().step_by(2).take(self.len)
    }

    pub fn lend(&mut self) -> Buffer {
        let base = self.cells.as_mut_ptr().wrapping_add(GUARD);
        let byte = [Shape::Blocks {
            offset: 0,
            len: 1,
            count: 1,
            stride: 0,
        }];
        // SAFETY: the cells span the layout, and a simulation keeps them until its own end.
        let buffer = unsafe {
            match self.form {
                Form::Contiguous => BlockMut::new(base, self.len).into(),
                _ => Buffer::planned(base, self.len, Arc::new(Plan::new(&byte, 2))),
            }
        };
        match self.form {
            Form::Custom => strict(buffer),
            _ => buffer,
        }
    }

    /// Takes the payload out. From here on the memory must stay as it is.
    pub fn reclaim(&mut self) -> Vec<u8> {
        self.is_reclaimed = true;
        if self.form == Form::Contiguous {
            let bytes = self.block().to_vec();
            self.block().fill(GAP);
            return bytes;
        }
        self.every_other_cell()
            .map(|cell| std::mem::replace(cell, GAP))
            .collect()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let is_untouched = !self.is_reclaimed || self.cells == vec![GAP; self.cells.len()];
        assert!(
            is_untouched || std::thread::panicking(),
            "a stray or late write"
        );
    }
}

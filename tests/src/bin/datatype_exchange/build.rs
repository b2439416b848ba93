//! Turns a shape into an MPI datatype, and into the type map that the standard defines for it.
//!
//! Every datatype built here has an extent that covers its data, so its elements never overlap.

use mpi_sys::MPI_Aint;
use rucx_tests::shape::{Block, Distribution, Primitive, Shape, Slice};

use crate::mpi::Datatype;

pub struct Built {
    pub datatype: Datatype,
    /// The offset and length of each run of bytes, in the order in which they are packed.
    pub runs: Vec<(MPI_Aint, usize)>,
}

impl Built {
    pub fn committed(mut self) -> Self {
        self.datatype.commit();
        self
    }

    fn extent(&self) -> MPI_Aint {
        self.datatype.extent() as MPI_Aint
    }

    /// The runs of `length` elements from the byte offset `start`.
    fn block_at(&self, start: MPI_Aint, length: usize) -> impl Iterator<Item = (MPI_Aint, usize)> {
        let extent = self.extent();
        (0..length as MPI_Aint).flat_map(move |element| {
            let runs = self.runs.iter();
            runs.map(move |&(offset, len)| (start + element * extent + offset, len))
        })
    }

    /// `datatype` is made of these blocks of `self`, each a byte offset and a length.
    fn repeated(
        &self,
        datatype: Datatype,
        blocks: impl Iterator<Item = (MPI_Aint, usize)>,
    ) -> Self {
        let runs = blocks.flat_map(|(start, length)| self.block_at(start, length));
        Self {
            datatype,
            runs: runs.collect(),
        }
    }

    /// `datatype` is made of the elements with these indices.
    fn selected(&self, datatype: Datatype, indices: impl IntoIterator<Item = usize>) -> Self {
        let extent = self.extent();
        let blocks = indices
            .into_iter()
            .map(|index| (index as MPI_Aint * extent, 1));
        self.repeated(datatype, blocks)
    }

    fn with_margins(self, before: usize, after: usize) -> Self {
        let (start, len) = self.datatype.data_bounds();
        let datatype = self
            .datatype
            .resized(start - before as MPI_Aint, before + len + after);
        Self { datatype, ..self }
    }
}

/// Where each block starts if it takes `room` units. The first in memory lies below zero.
fn starts(blocks: &[Block], room: impl Fn(usize) -> usize) -> Vec<MPI_Aint> {
    let mut order: Vec<_> = (0..blocks.len()).collect();
    order.sort_by_key(|&index| blocks[index].place);
    let mut starts = vec![0; blocks.len()];
    let mut cursor = -2;
    for index in order {
        starts[index] = cursor + blocks[index].gap as MPI_Aint;
        cursor = starts[index] + room(index) as MPI_Aint;
    }
    starts
}

fn structure(members: &[Built], lengths: &[usize], starts: &[MPI_Aint]) -> Built {
    let datatypes: Vec<_> = members.iter().map(|member| &member.datatype).collect();
    let runs = (0..members.len()).flat_map(|i| members[i].block_at(starts[i], lengths[i]));
    Built {
        datatype: Datatype::structure(&datatypes, lengths, starts),
        runs: runs.collect(),
    }
}

fn record_of(primitives: &[Primitive], padding: usize) -> Built {
    let field = |&primitive| {
        let datatype = Datatype::predefined(primitive);
        let runs = vec![(0, datatype.size())];
        Built { datatype, runs }
    };
    let mut fields: Vec<_> = primitives.iter().map(field).collect();
    if fields.len() == 1 {
        return fields.remove(0);
    }
    let starts = fields.iter().scan(0, |cursor, field| {
        let start = *cursor;
        *cursor += field.extent() + padding as MPI_Aint;
        Some(start)
    });
    structure(&fields, &vec![1; fields.len()], &starts.collect::<Vec<_>>())
}

fn struct_of(members: &[(Block, Shape)], record: &[Primitive]) -> Built {
    let blocks: Vec<_> = members.iter().map(|member| member.0).collect();
    let members: Vec<_> = members
        .iter()
        .map(|member| build(&member.1, record))
        .collect();
    let lengths: Vec<_> = blocks.iter().map(|block| block.length).collect();
    let mut starts = starts(&blocks, |i| lengths[i] * members[i].datatype.extent());
    for (start, member) in starts.iter_mut().zip(&members) {
        *start -= member.datatype.data_bounds().0;
    }
    let built = structure(&members, &lengths, &starts);
    // An empty member can stretch the extent while Open MPI 4.1 still takes the type for gapless,
    // and MPI_Pack then reads the wrong bytes. Resizing makes it look again.
    match members.iter().any(|member| member.datatype.size() == 0) {
        true => built.with_margins(0, 0),
        false => built,
    }
}

fn strided(of: &Built, datatype: Datatype, count: usize, length: usize, stride: MPI_Aint) -> Built {
    of.repeated(
        datatype,
        (0..count as MPI_Aint).map(|i| (i * stride, length)),
    )
}

fn indexed(of: &Built, blocks: &[Block], in_bytes: bool, uniform: bool) -> Built {
    let length = |i: usize| blocks[if uniform { 0 } else { i }].length;
    let lengths: Vec<_> = (0..blocks.len()).map(length).collect();
    let (room, unit) = match in_bytes {
        true => (of.datatype.extent(), 1),
        false => (1, of.extent()),
    };
    let starts = starts(blocks, |i| lengths[i] * room);
    let datatype = of.datatype.indexed(&lengths, &starts, in_bytes, uniform);
    of.repeated(
        datatype,
        starts.iter().map(|start| start * unit).zip(lengths),
    )
}

/// The indices in a flattened array, given each axis's length and chosen coordinates.
fn grid(mut axes: Vec<(usize, Vec<usize>)>, fortran: bool) -> Vec<usize> {
    if fortran {
        axes.reverse();
    }
    axes.iter().fold(vec![0], |outer, (length, chosen)| {
        let row = |&base: &usize| chosen.iter().map(move |index| base * length + index);
        outer.iter().flat_map(row).collect()
    })
}

fn sliced(axis: &Slice) -> (usize, Vec<usize>) {
    (
        axis.total(),
        (axis.before..axis.before + axis.length).collect(),
    )
}

fn distributed(axis: &Distribution) -> (usize, Vec<usize>) {
    let block = axis.cycle.unwrap_or(axis.length.div_ceil(axis.processes));
    let owned = |index: &usize| index / block % axis.processes == axis.coordinate % axis.processes;
    (axis.length, (0..axis.length).filter(owned).collect())
}

fn transposed(of: &Built, rows: usize, columns: usize) -> Built {
    let element = of.datatype.extent();
    let column = of.datatype.vector(rows, 1, columns as MPI_Aint, false);
    let matrix = column.resized(0, element).contiguous(columns);
    let by_columns = (0..rows * columns).map(|i| i % rows * columns + i / rows);
    of.selected(matrix, by_columns)
}

fn construct(shape: &Shape, record: &[Primitive]) -> Built {
    let inner = |of| build(of, record);
    match *shape {
        Shape::Record { padding } => record_of(record, padding),
        Shape::Contiguous { count, ref of } => {
            let of = inner(of);
            of.selected(of.datatype.contiguous(count), 0..count)
        }
        Shape::Vector {
            count,
            length,
            gap,
            in_bytes,
            backwards,
            ref of,
        } => {
            let of = inner(of);
            let (room, unit) = match in_bytes {
                true => (of.datatype.extent(), 1),
                false => (1, of.extent()),
            };
            let stride = (length * room + gap) as MPI_Aint * if backwards { -1 } else { 1 };
            // Open MPI 4.1 reads a stride of -1 byte as "the element's extent".
            let stride = if stride * unit == -1 { -2 } else { stride };
            let datatype = of.datatype.vector(count, length, stride, in_bytes);
            strided(&of, datatype, count, length, stride * unit)
        }
        Shape::Indexed {
            ref blocks,
            in_bytes,
            uniform,
            ref of,
        } => indexed(&inner(of), blocks, in_bytes, uniform),
        Shape::Struct { ref members } => struct_of(members, record),
        Shape::Subarray {
            ref axes,
            fortran,
            ref of,
        } => {
            let (of, indices) = (inner(of), grid(axes.iter().map(sliced).collect(), fortran));
            of.selected(of.datatype.subarray(axes, fortran), indices)
        }
        Shape::Darray {
            ref axes,
            fortran,
            ref of,
        } => {
            let of = inner(of);
            // Open MPI refuses to distribute an empty type.
            if of.datatype.size() == 0 {
                return of;
            }
            let indices = grid(axes.iter().map(distributed).collect(), fortran);
            of.selected(of.datatype.darray(axes, fortran), indices)
        }
        Shape::Resized {
            before,
            after,
            ref of,
        } => inner(of).with_margins(before, after),
        Shape::Transposed {
            rows,
            columns,
            ref of,
        } => transposed(&inner(of), rows, columns),
        Shape::Overlapping {
            count,
            stride,
            ref of,
        } => {
            let (of, stride) = (inner(of), stride as MPI_Aint);
            strided(
                &of,
                of.datatype.vector(count, 1, stride, true),
                count,
                1,
                stride,
            )
        }
    }
}

pub fn build(shape: &Shape, record: &[Primitive]) -> Built {
    let built = construct(shape, record);
    // Bounds that were set by hand inside a type can leave other data outside its extent.
    if built.datatype.extent() < built.datatype.data_bounds().1 {
        return built.with_margins(0, 0);
    }
    built
}

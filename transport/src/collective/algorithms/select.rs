//! Gives each routine's algorithm the areas that the call has on this member.

use super::allgather::allgather;
use super::alltoall::alltoall;
use super::broadcast::{broadcast, spread};
use super::gather::{gather, scatter};
use super::pairwise;
use super::reduce::reduction;
use super::reduce_scatter::reduce_scatter;
use super::scan::scan;
use super::setting::Setting;
use super::tree;
use crate::collective::builder::Builder;
use crate::collective::call::{Blocks, Piece, Routine::*, Shape, Signature};
use crate::collective::layout::Layout;
use crate::collective::schedule::Area::{Input, Output};
use crate::collective::schedule::{Schedule, Span};

pub fn schedule(setting: Setting, shape: Shape, blocks: Option<&Blocks>) -> Schedule {
    let mut whole = Builder::new();
    let (builder, layout) = (&mut whole, setting.layout);
    let (&Layout { rank, size, .. }, Signature { routine, root, len }) = (layout, shape.signature);
    let (root, source) = (
        root as usize,
        if shape.is_in_place { Output } else { Input },
    );
    let bound = |rank: usize| match blocks {
        Some(Blocks::Bounds(bounds)) => bounds[rank],
        _ => rank * len,
    };
    let (input, output) = (source.at(0..len), Output.at(0..len));
    let own_block = || match shape.is_in_place {
        true => Output.at(bound(rank)..bound(rank + 1)),
        false => Input.at(0..bound(rank + 1) - bound(rank)),
    };
    let all = || 0..bound(size);
    match (routine, blocks) {
        (Alltoallv | Alltoallw, Some(Blocks::Pieces { sends, receives })) => {
            let output = |rank: usize| Output.at(receives[rank].bytes.clone());
            match shape.is_in_place {
                true => pairwise::in_place(builder, layout, &output),
                false => {
                    pairwise::among_all(builder, layout, &|rank| input_of(&sends[rank]), &output)
                }
            }
        }
        (_, Some(Blocks::Pieces { sends, receives })) => {
            pairwise::as_listed(builder, rank, sends, receives)
        }
        _ if size == 1 => match routine {
            Exscan => {}
            Scatter if shape.is_in_place => {}
            _ => builder.copy(input, output),
        },
        (Barrier, _) => reduction(builder, setting, shape, None, Span::EMPTY, Span::EMPTY),
        (Broadcast, _) => broadcast(builder, setting, root, input, output),
        (Reduce, _) => reduction(builder, setting, shape, Some(root), input, output),
        (Allreduce, _) => reduction(builder, setting, shape, None, input, output),
        (Scan | Exscan, _) => scan(builder, setting, shape, routine == Scan, input, output),
        (Gather, _) => gather(
            builder,
            setting,
            root,
            own_block(),
            (rank == root).then(|| Output.at(all())),
        ),
        (Scatter, _) => {
            let (all, own) = (
                (rank == root).then(|| Input.at(all())),
                (!shape.is_in_place).then_some(output),
            );
            scatter(builder, setting, root, len, all, own);
        }
        (Allgather | Allgatherv, _) => {
            allgather(builder, setting, &bound, own_block(), Output.at(all()))
        }
        (Alltoall, _) => alltoall(builder, setting, len, source.at(all()), Output.at(all())),
        (ReduceScatter | ReduceScatterBlock, _) => {
            let output = Output.at(0..bound(rank + 1) - bound(rank));
            reduce_scatter(builder, setting, shape, &bound, source.at(all()), output);
        }
        _ => unreachable!("a pairwise routine has its pieces"),
    }
    whole.finish()
}

fn input_of(piece: &Piece) -> Span {
    Input.at(piece.bytes.clone())
}

/// Broadcasts the short output of each host's first member within that host. Its tree is as wide as a short
/// allreduce's, since a wider one would have that member look up and connect to every other in turn.
pub fn within_host(setting: Setting, len: usize) -> Schedule {
    let (mut builder, bytes) = (Builder::default(), Output.at(0..len));
    let host = setting.host(true, len);
    let levels = tree::rooted(host, setting.radix(host), host.node_on(0));
    spread(&mut builder, &levels, bytes, bytes);
    builder.finish()
}

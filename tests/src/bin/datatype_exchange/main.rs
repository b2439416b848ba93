//! An MPI program that sends the exchanges in a JSON file round a ring, and compares what
//! arrives with `MPI_Pack` and `MPI_Unpack`. Rank 0 prints the index of each before it starts.

mod build;
mod mpi;

use std::{env, fs};

use rucx_tests::shape::Exchange;

use crate::build::{Built, build};
use crate::mpi::{Array, World};

/// Keeps sparse types from asking for huge buffers.
const MAX_SPAN: usize = 8 << 20;

/// Bytes that depend on a seed. They are kept, since making them would take most of the run.
struct Noise {
    factor: u64,
    bytes: Vec<u8>,
}

impl Noise {
    fn new(seed: u64) -> Self {
        Self {
            factor: 0x9e37_79b9_7f4a_7c15_u64
                .wrapping_add(seed.wrapping_mul(0x5851_f42d_4c95_7f2e)),
            bytes: Vec::new(),
        }
    }

    fn first(&mut self, len: usize) -> Vec<u8> {
        while self.bytes.len() < len {
            let product = (self.bytes.len() as u64 / 8 + 1).wrapping_mul(self.factor);
            let word = product ^ product >> 32;
            self.bytes.extend_from_slice(&word.to_le_bytes());
        }
        self.bytes[..len].to_vec()
    }
}

/// The receive holds the whole message, which may end in the middle of its last element.
fn counts(send: &Built, receive: &Built, bytes: usize) -> (usize, usize) {
    let most = |built: &Built| (MAX_SPAN / built.datatype.extent().max(1)).max(1);
    match (send.datatype.size(), receive.datatype.size()) {
        (0, _) => (3, 1),
        (_, 0) => (0, 3),
        (sent, received) => {
            let bytes = bytes.min(most(send) * sent).min(most(receive) * received);
            let count = (bytes / sent).max(1);
            (count, (count * sent).div_ceil(received))
        }
    }
}

fn assert_same(actual: &[u8], expected: &[u8], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}: lengths differ");
    if actual != expected {
        let at = actual.iter().zip(expected).position(|(a, b)| a != b);
        panic!("{what}: byte {} of {} differs", at.unwrap(), actual.len());
    }
}

/// `MPI_Pack`, checked against the type map, so that a wrong oracle is not blamed on rucx.
fn pack(array: &Array, built: &Built) -> Vec<u8> {
    let packed = array.pack();
    let gathered = array.gather(&built.runs);
    assert_same(&packed, &gathered, "MPI_Pack disagrees with the type map");
    packed
}

fn run(world: &World, exchange: &Exchange, [own, previous, unsent]: &mut [Noise; 3]) {
    let send = build(&exchange.send, &exchange.record).committed();
    let receive = build(&exchange.receive, &exchange.record).committed();
    let (send_count, receive_count) = counts(&send, &receive, exchange.bytes);
    let outgoing_of =
        |noise: &mut Noise| Array::new(&send.datatype, send_count, |len| noise.first(len));
    let background = Array::new(&receive.datatype, receive_count, |len| unsent.first(len));

    // MPI_Unpack takes whole elements, so the message is completed with what the buffer held.
    let message = pack(&outgoing_of(previous), &send);
    let mut packed = pack(&background, &receive);
    packed[..message.len()].copy_from_slice(&message);
    let mut expected = background.clone();
    expected.unpack(&packed);
    assert_same(&pack(&expected, &receive), &packed, "MPI_Unpack is wrong");

    let mut incoming = background;
    let received = world.shift(&outgoing_of(own), &mut incoming, exchange.expected);
    assert_eq!(received, message.len(), "the status has the wrong length");
    assert_same(incoming.memory(), expected.memory(), "the receive buffer");
}

fn main() {
    let path = env::args_os().nth(1).expect("a file of exchanges");
    let exchanges: Vec<Exchange> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let world = World::init();
    let mut noises = [world.rank() as u64, world.previous() as u64, u64::MAX].map(Noise::new);
    for (index, exchange) in exchanges.iter().enumerate() {
        // No rank can be on a different exchange than the last one printed.
        world.barrier();
        if world.rank() == 0 {
            println!("{index}");
        }
        world.barrier();
        run(&world, exchange, &mut noises);
    }
    world.finalize();
}

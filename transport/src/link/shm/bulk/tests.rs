//! Long frames through two real segments, whose ends one thread plays in turn.

use std::sync::Arc;

use super::writer::CLASSES;
use super::{BulkReader, BulkWriter, Copied, room_for};
use crate::datatype::Destination;
use crate::link::shm::cell::{Cells, Direction};
use crate::link::shm::inbound::LANE;
use crate::link::shm::ring::{Reader, Writer};
use crate::link::shm::segment::Segment;
use crate::link::{Flow, Inbox, Lane};
use crate::types::address::Address;
use crate::types::endpoint::Endpoint;

const ORIGIN: (Endpoint, Lane) = (Endpoint(0), LANE);
const HEADER: usize = 56;

/// Keeps the last frame. Only with `has_place` does it receive a payload in place.
#[derive(Default)]
struct Keeper {
    has_place: bool,
    frame: Vec<u8>,
    in_place: usize,
}

impl Inbox for Keeper {
    fn introduce(&mut self, _: Address) -> Endpoint {
        unreachable!("the rings are there already")
    }

    fn frame(&mut self, _: Endpoint, _: Lane, frame: &[u8]) -> Flow {
        self.frame = frame.to_vec();
        Flow::Continue
    }

    fn destination(
        &mut self,
        _: Endpoint,
        _: Lane,
        _: &[u8],
        len: usize,
    ) -> Option<Destination<'_>> {
        self.frame.resize(len, 0);
        self.has_place.then(|| (&mut self.frame[HEADER..]).into())
    }

    fn received_in_place(&mut self, _: Endpoint, _: Lane, head: &[u8], _: usize) -> Flow {
        self.frame[..HEADER].copy_from_slice(&head[..HEADER]);
        self.in_place += 1;
        Flow::Continue
    }

    fn lost(&mut self, _: Endpoint, _: rucx_params::LinkKind, cause: String) {
        panic!("{cause}")
    }
}

/// One direction: the writer of one worker and the reader of the other.
struct Way {
    writer: (Writer<Segment>, BulkWriter),
    reader: (Reader<Segment>, BulkReader),
    inbox: Keeper,
    in_cells: usize,
}

impl Way {
    fn new(writers: &Arc<Cells>, readers: &Arc<Cells>) -> Self {
        let (segment, file) = Segment::create(512 << 10).unwrap();
        let attached = Segment::attach(&file).unwrap();
        Self {
            writer: (
                Writer::new(segment.paired(Direction::Outgoing, writers.clone())),
                BulkWriter::new(None, 0),
            ),
            reader: (
                Reader::new(attached.paired(Direction::Incoming, readers.clone())),
                BulkReader::default(),
            ),
            inbox: Keeper::default(),
            in_cells: 0,
        }
    }

    /// The reader looks between two parts whenever `looks` says so.
    fn copy(&mut self, bytes: &[u8], mut looks: impl FnMut() -> bool) {
        let ((writer, bulk), (reader, parts)) = (&mut self.writer, &mut self.reader);
        let mut frame = Copied::new(&bytes[..HEADER], &bytes[HEADER..]);
        let (span, lines) = (frame.span(), frame.part_lines(looks()));
        let take_cell = |segment: &Segment| segment.cells().take(span);
        assert!(writer.push_in_parts(
            (span, 0),
            lines,
            take_cell,
            |offset, part, is_cell, segment| {
                if looks()
                    && reader.pop(|_, _| panic!("it is unfinished")).is_none()
                    && reader.has_new_part()
                {
                    parts.take_parts(reader, &mut self.inbox, ORIGIN);
                    assert!(
                        !reader.has_news(),
                        "a reader could never sleep beside a stopped writer"
                    );
                }
                self.in_cells += usize::from(is_cell && offset == 0);
                bulk.copy(&mut frame, (offset, part), is_cell, segment.report());
            }
        ));
    }

    /// A layout may stop short of the `most` that there is room for.
    fn pack(&mut self, bytes: &[u8], most: usize) {
        let (writer, bulk) = &mut self.writer;
        assert!(writer.push(room_for(most), 0, |room, segment| {
            bulk.pack(room, segment.report(), |to| {
                to[..bytes.len()].copy_from_slice(bytes);
                bytes.len()
            })
        }));
    }

    fn receive(&mut self) -> &[u8] {
        let (reader, bulk) = &mut self.reader;
        let popped = reader
            .pop(|room, segment| bulk.deliver(room, segment.report(), &mut self.inbox, ORIGIN));
        assert!(popped.is_some() && reader.is_empty());
        &self.inbox.frame
    }
}

#[test]
fn frames_arrive_whole_by_every_way_at_every_alignment_and_however_their_parts_are_taken() {
    let mut random = fastrand::Rng::with_seed(1);
    let bytes = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(176 << 10));
    let cells: [Arc<Cells>; 2] = Default::default();
    let mut ways = [
        Way::new(&cells[0], &cells[1]),
        Way::new(&cells[1], &cells[0]),
    ];
    for _ in 0..5000 {
        let way = &mut ways[usize::from(random.u8(..3) == 0)];
        let beyond = if random.u8(..30) == 0 { 60_000 } else { 1000 };
        let len = random.choice(CLASSES).unwrap() + random.usize(..beyond);
        let mut frame = &bytes[random.usize(..50_000)..][..len];
        way.inbox.has_place = random.bool();
        if random.u8(..3) == 0 {
            frame = &frame[..random.choice([1, len / 2, len]).unwrap()];
            way.pack(frame, len);
        } else {
            way.copy(frame, || random.bool());
        }
        assert!(way.receive() == frame, "{len}");
    }
    let way = &ways[0];
    assert!(way.in_cells > 500 && way.inbox.in_place > 100);
    let learnt = if cfg!(target_arch = "x86_64") {
        3 * CLASSES.len()
    } else {
        0
    };
    assert_eq!(way.writer.1.choices().count(), learnt);
}

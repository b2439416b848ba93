//! How the constructors of communicators agree on a context id.
//!
//! Open MPI takes the largest of the members' proposals, asks whether all can use it, and repeats both until they
//! can. The rounds of several `MPI_Comm_idup` would mix differently on each rank, so here one agreement ends before
//! the next begins. If all have proposed the same, the second question needs no messages.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr::NonNull;

use parking_lot::Mutex;
use rucx::raw::collective::{Call, Reduction, Routine, Sequence, Shape, Short};
use rucx::raw::{Array, Kernel, Number, Operator};
use rucx_ompi::Comm;
use rucx_ompi::request::Request;

use crate::arrays::Staging;
use crate::request::{CollRequest, Home};

const WIDTH: usize = size_of::<c_int>();
const SHAPE: Shape = Shape {
    width: WIDTH,
    is_in_place: true,
    ..Shape::new(Routine::Allreduce, 0, 2 * WIDTH)
};

/// The largest of the complements gives the least.
fn both_ways(own: c_int) -> [c_int; 2] {
    [own, !own]
}

fn largest_of_ints() -> Kernel {
    Operator::Max
        .kernel(Number::Signed(WIDTH))
        .expect("integers have an order")
}

/// An agreement is known by the address at which it wants the largest proposal.
#[derive(Default)]
struct Turns {
    current: Option<usize>,
    is_unanimous: bool,
    /// The first proposals of the others.
    waiting: VecDeque<(usize, CollRequest)>,
}

pub struct Agreements {
    sequence: Sequence,
    turns: Mutex<Turns>,
}

impl Agreements {
    pub fn new(sequence: Sequence) -> Self {
        let turns = Mutex::default();
        Self { sequence, turns }
    }

    /// A request that finds the largest and the least of the members' numbers, and then gives them to `sequel`.
    ///
    /// # Safety
    /// These are the communicator's, which outlives the request's job.
    unsafe fn extremes(
        &self,
        comm: Comm,
        own: c_int,
        sequel: impl FnOnce(&Self, c_int, c_int) + 'static,
    ) -> CollRequest {
        let words = Box::into_raw(Box::new(both_ways(own)));
        let mut call = Call::new(
            SHAPE,
            Array::EMPTY,
            Array::new(words.cast(), SHAPE.signature.len),
        );
        call.reduction = Reduction::Kernel(largest_of_ints());
        let this = NonNull::from(self);
        // SAFETY: it runs once, when the job has done with the words, and the request still holds the communicator.
        let sequel = move || unsafe {
            let [largest, complement] = *Box::from_raw(words);
            sequel(this.as_ref(), largest, !complement);
        };
        let work = Some((call, Home::Shared(NonNull::from(&self.sequence))));
        CollRequest::new(
            comm,
            work,
            Staging::default(),
            Some(Box::new(sequel)),
            false,
        )
    }

    /// As [`Agreements::extremes`], for the current agreement, which needs no request if the others come soon.
    unsafe fn find_extremes(
        &self,
        comm: Comm,
        own: c_int,
        sequel: impl FnOnce(&Self, c_int, c_int) + 'static,
    ) -> Request<'static> {
        let mut words = both_ways(own);
        let output = words.as_mut_ptr().cast();
        let short = Short {
            blocks: &[],
            signature: SHAPE.signature,
            input: output,
            output,
            kernel: Some(largest_of_ints()),
        };
        // SAFETY: as the caller promises, and only the current agreement uses the sequence. Its caller is inside a poll.
        unsafe {
            if self.sequence.try_short(short, true, |_| ()) {
                sequel(self, words[0], !words[1]);
                return Request::empty();
            }
            let request = self.extremes(comm, own, sequel);
            let handle = request.handle();
            request.run();
            handle
        }
    }

    /// # Safety
    /// As for `MPI_Iallreduce` of one int, from a constructor of which the communicator is the parent.
    pub unsafe fn propose(&self, comm: Comm, own: c_int, largest: *mut c_int) -> Request<'static> {
        let conclude = move |this: &Self, most, least| {
            // SAFETY: as the caller promises.
            unsafe { largest.write(most) };
            this.turns.lock().is_unanimous = most == least;
        };
        let mut turns = self.turns.lock();
        // SAFETY: as the caller promises.
        unsafe {
            if *turns.current.get_or_insert(largest.addr()) == largest.addr() {
                drop(turns);
                return self.find_extremes(comm, own, conclude);
            }
            let request = self.extremes(comm, own, conclude);
            turns.waiting.push_back((largest.addr(), request));
            request.handle()
        }
    }

    /// `own` is 0 if this member cannot use the largest proposal. Otherwise its value matters only to recovery from
    /// failures, which is left to Open MPI's collectives.
    ///
    /// # Safety
    /// As for [`Agreements::propose`], for the agreement whose proposal has ended last.
    pub unsafe fn consent(&self, comm: Comm, own: c_int, verdict: *mut c_int) -> Request<'static> {
        // SAFETY: as the caller promises.
        let conclude = move |this: &Self, _, least| unsafe {
            verdict.write(least);
            if least != 0 {
                this.begin_next();
            }
        };
        if self.turns.lock().is_unanimous {
            conclude(self, own, own);
            return Request::empty();
        }
        // SAFETY: as the caller promises.
        unsafe { self.find_extremes(comm, own, conclude) }
    }

    /// # Safety
    /// The current agreement has made its last call.
    unsafe fn begin_next(&self) {
        let mut turns = self.turns.lock();
        let next = turns.waiting.pop_front();
        turns.current = next.map(|(address, _)| address);
        drop(turns);
        // SAFETY: it has waited for this, and nothing else starts a job on the sequence before it has ended.
        next.into_iter()
            .for_each(|(_, request)| unsafe { request.run() });
    }
}

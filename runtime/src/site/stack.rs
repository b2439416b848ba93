//! Open MPI tells a component nothing of the program's call, so that is read from the stack, and calls
//! that nobody asks about pay nothing for it.

use std::sync::Arc;

use rucx_record::Site;
use rucx_record::stall::Activity;

use super::frame::{self, Frame};
use super::python;

/// Open MPI's functions that wait for other processes in a progress loop of their own.
const OPEN_MPI_WAITS: [&str; 4] = [
    "ompi_mpi_finalize",
    "ompi_comm_nextcid",
    "ompi_comm_activate",
    "mca_pml_base_bsend_detach",
];
/// The most frames that a profiler puts between its routine and Open MPI's.
const PROFILER_DEPTH: usize = 12;

pub struct Stack {
    /// The innermost first.
    frames: Vec<Arc<Frame>>,
    /// How many of them are rucx's and Open MPI's.
    inside: usize,
}

impl Stack {
    pub fn of_this_thread() -> Self {
        let frames = frame::frames();
        let is_inside =
            |frame: &&Arc<Frame>| frame.is_open_mpi || frame.file_start == frames[0].file_start;
        let inside = frames.iter().take_while(is_inside).count();
        Self { frames, inside }
    }

    fn routine(&self, depth: usize) -> Option<&str> {
        (self.frames[..depth].iter().rev()).find_map(|frame| frame.routine.as_deref())
    }

    /// Why Open MPI's progress loop runs. It also does in the accesses of other components' windows, of whose
    /// traffic the engine sees nothing. `None` if it runs within one of rucx's waits.
    pub fn activity(&self) -> Option<Activity> {
        let polls = [
            "MPI_Test",
            "MPI_Iprobe",
            "MPI_Improbe",
            "MPI_Request_get_status",
        ];
        let is_poll = |routine: &str| polls.iter().any(|start| routine.starts_with(start));
        let is_own = |frame: &&Arc<Frame>| frame.file_start == self.frames[0].file_start;
        let mut outer = self.frames[..self.inside].iter().skip_while(is_own);
        if outer.clone().any(|frame| is_own(&frame)) {
            None
        } else if outer.any(|frame| OPEN_MPI_WAITS.contains(&&*frame.function)) {
            Some(Activity::Blocked)
        } else if self.routine(self.inside).is_some_and(is_poll) {
            Some(Activity::Polling)
        } else {
            Some(Activity::Working)
        }
    }

    /// How many frames lie within the program's call, a profiler's included.
    fn depth(&self) -> usize {
        let outside = self.frames[self.inside..].iter().take(PROFILER_DEPTH);
        // Further out, the program has been called back by an earlier call.
        let outside = Vec::from_iter(outside.take_while(|frame| !frame.is_open_mpi));
        // A routine that has jumped to its helper leaves only frames with no name.
        let provider = self.routine(self.inside).and_then(frame::provider_of);
        let is_profiler = |frame: &&Arc<Frame>| {
            frame.is_standard || !frame.is_executable && Some(frame.file_start) == provider
        };
        self.inside + outside.iter().rposition(is_profiler).map_or(0, |at| at + 1)
    }

    /// `likely` names a routine that has jumped straight into rucx, and so left no frame.
    pub fn site(&self, likely: &str) -> Site {
        let depth = self.depth();
        let routine = self.routine(depth).unwrap_or(likely).to_owned();
        let (callers, script) = (&self.frames[depth..], python::place());
        let caller = callers.first();
        let in_executable = callers.iter().find(|frame| frame.is_executable);
        let place = match caller {
            _ if script.is_some() => script,
            // The interpreter's own frames say nothing.
            Some(caller) if caller.is_mpi4py => Some(caller.place.clone()),
            _ => in_executable.or(caller).map(|frame| frame.place.clone()),
        };
        let through = caller.filter(|it| !it.is_mpi4py && Some(&it.place) != place.as_ref());
        Site {
            routine,
            through: through.map(|frame| frame.place.clone()),
            place,
        }
    }
}

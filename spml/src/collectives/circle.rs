//! The PEs of a team or an active set, and the sequence of their collectives.

use std::sync::{Arc, OnceLock};

use rucx::raw::collective::{Call, Kind, Members, Party, Routine, Sequence};
use rucx::raw::{Endpoint, Error};
use rucx_ompi::process;
use rucx_runtime::Context;

use crate::rma::Rma;

pub struct Circle {
    context: Context,
    /// PEs of the world, by rank.
    members: Arc<[u32]>,
    rank: usize,
    /// Made for the first collective.
    sequence: OnceLock<Box<Sequence>>,
}

struct Ranks {
    context: Context,
    pes: Arc<[u32]>,
    endpoints: Box<[Endpoint]>,
}

impl Circle {
    pub fn new(context: Context, members: Box<[u32]>, rank: usize) -> Self {
        let (members, sequence) = (members.into(), OnceLock::new());
        Self {
            context,
            members,
            rank,
            sequence,
        }
    }

    #[inline(always)]
    pub fn context(&self) -> Context {
        self.context
    }

    pub fn members(&self) -> &[u32] {
        &self.members
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    #[cold]
    fn new_sequence(&self, rma: &Rma) -> Box<Sequence> {
        let (runtime, pes) = (rma.progress().runtime(), &self.members);
        let layout = (runtime.placement())
            .layout(pes.len(), self.rank, |rank| process::name_in_job(pes[rank]));
        let ranks = Ranks {
            context: self.context,
            pes: pes.clone(),
            endpoints: pes
                .iter()
                .map(|&pe| rma.pes().get(pe as i32).endpoint())
                .collect(),
        };
        Box::new(Sequence::new(Party {
            common: runtime.collectives().clone(),
            members: Arc::new(ranks),
            layout: Arc::new(layout),
            context: self.context.encode(),
            kind: Kind::Blocking,
            is_lasting: self.context == Context::Team(Context::WORLD_TEAM),
        }))
    }

    /// Blocks until this PE's part has ended. A failure ends the job.
    ///
    /// # Safety
    /// As for [`Sequence::run`].
    #[inline(never)]
    pub unsafe fn run(&self, rma: &Rma, call: &Call) {
        let sequence = self.sequence.get_or_init(|| self.new_sequence(rma));
        // SAFETY: as the caller promises.
        if let Err(failure) = unsafe { sequence.run(call, rma.progress()) } {
            process::abort_job(failure.text);
        }
    }
}

impl Members for Ranks {
    /// Active sets with other members may share the context.
    fn source(&self, rank: usize) -> u32 {
        self.pes[rank]
    }

    fn known_endpoint(&self, rank: usize) -> Option<Endpoint> {
        Some(self.endpoints[rank])
    }

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>> {
        Ok(self.endpoints[rank])
    }

    /// The members lie at equal steps, so the first two and their number tell them all.
    fn identity(&self) -> u64 {
        let firsts = self.pes.iter().take(2);
        firsts.fold(self.pes.len() as u64, |sum, &pe| {
            sum.rotate_left(21) ^ u64::from(pe)
        })
    }

    fn worker_name(&self, rank: usize) -> u64 {
        process::name_in_job(self.pes[rank])
    }

    fn name(&self) -> String {
        self.context.group()
    }

    fn name_of_rank(&self, rank: usize) -> String {
        format!("PE {}", self.pes[rank])
    }

    fn name_of_routine(&self, routine: Routine) -> String {
        let name = match routine {
            Routine::Broadcast => "a broadcast",
            Routine::Allreduce => "a reduction",
            Routine::Allgather | Routine::Allgatherv => "a collect",
            Routine::Alltoall => "an all-to-all",
            _ => "a barrier",
        };
        name.into()
    }
}

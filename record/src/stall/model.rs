//! What a rank tells `rucx stall`. Ranks are those of `MPI_COMM_WORLD`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::site::Site;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The launcher's name for the job.
    pub job: String,
    pub rank: u32,
    pub ranks: u32,
    pub host: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Activity {
    #[default]
    Blocked,
    /// In a loop of tests or probes, which does nothing else but sleep.
    Polling,
    /// It makes tests or probes too, but computes or communicates between them.
    Working,
}

/// One thread's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub site: Site,
    pub activity: Activity,
    /// For how long nothing has moved.
    pub idle: Duration,
    pub communicator: Option<String>,
    /// The context of the collective that it is in.
    pub collective: Option<u64>,
    /// It goes on only when some rank of each list has. Lists with ranks of other hosts are left out.
    pub needs: Vec<Vec<u32>>,
    /// Whether another of the rank's threads may make calls meanwhile.
    pub has_threads: bool,
    /// As in the report of a stall.
    pub lines: Vec<String>,
}

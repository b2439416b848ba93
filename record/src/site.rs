//! Where a program has called MPI or OpenSHMEM.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Code {
        file: String,
        /// Within the instruction that made the call, as `addr2line` wants it.
        address: u64,
        /// The file's modification time in seconds since 1970. In a rebuilt file the address means nothing.
        modified: Option<i64>,
    },
    Script {
        file: String,
        line: u32,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Code { file, address, .. } => write!(f, "{file}+{address:#x}"),
            Self::Script { file, line } => write!(f, "{file}:{line}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    /// Such as `MPI_Recv`.
    pub routine: String,
    /// In the program's executable or script, or else in the library that made the call.
    pub place: Option<Place>,
    /// In the library that made the call for the program, if one did.
    pub through: Option<Place>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.routine)?;
        (self.place.iter()).try_for_each(|place| write!(f, " at {place}"))?;
        (self.through.iter()).try_for_each(|place| write!(f, ", through {place}"))
    }
}

//! How a job ended and what it printed.

use std::path::Path;
use std::process::ExitStatus;
use std::{fmt, fs};

use crate::{Accesses, Calls, Flow, Traffic, substitute_pml};

const SHOWN_AT_EACH_END: usize = 30;

pub struct Outcome {
    pub(crate) command: String,
    /// `None` if the job ran out of time.
    pub(crate) status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// With what the job has so far written to the files in its `directory`.
    pub(crate) fn read(directory: &Path, command: String, status: Option<ExitStatus>) -> Self {
        let read = |name| {
            let bytes = fs::read(directory.join(name)).unwrap();
            // Open MPI 5.0 ends its help messages with a null byte, which would start the next line.
            String::from_utf8_lossy(&bytes).replace('\0', "")
        };
        Self {
            command,
            status,
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// The job ended by itself, with an error.
    pub fn failed(&self) -> bool {
        self.status.is_some_and(|status| !status.success())
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.status?.code()
    }

    pub fn timed_out(&self) -> bool {
        self.status.is_none()
    }

    /// Standard error, but for a warning that the launcher gives whenever its remote shell starts
    /// quickly.
    pub fn error_lines(&self) -> Vec<&str> {
        let is_launchers = |line: &str| line.contains("sh: Warning: setpgid(");
        // Open MPI's own heap asks for huge pages.
        let is_valgrinds =
            |line: &str| line.ends_with("valgrind ignores shmget(shmflg) SHM_HUGETLB");
        self.stderr
            .lines()
            .filter(|line| !is_launchers(line) && !is_valgrinds(line))
            .collect()
    }

    /// [`Self::error_lines`] without the statistics.
    pub fn remarks(&self) -> Vec<&str> {
        let mut lines = self.error_lines();
        lines.retain(|line| {
            Flow::parse(line).is_none()
                && Calls::parse(line).is_none()
                && Accesses::parse(line).is_none()
                && choice_in(line).is_none()
        });
        lines
    }

    /// What the ranks have chosen by timing, as they print them with their statistics.
    pub fn choices(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(choice_in).collect()
    }

    /// What rucx said, apart from statistics, each line with the rank that said it.
    pub fn messages(&self) -> Vec<(u32, &str)> {
        let lines = self.stderr.lines().filter_map(|line| {
            let (rank, text) = line.strip_prefix("rucx[")?.split_once("]: ")?;
            Some((rank.parse().ok()?, text))
        });
        lines.collect()
    }

    /// Asserts that one of rucx's messages holds all these pieces.
    #[track_caller]
    pub fn assert_says(&self, pieces: &[&str]) {
        let holds_all = |(_, text): &(u32, &str)| pieces.iter().all(|piece| text.contains(piece));
        assert!(
            self.messages().iter().any(holds_all),
            "no message from rucx holds {pieces:?}\n{self}"
        );
    }

    /// Asserts that the job succeeded.
    #[track_caller]
    pub fn traffic(&self) -> Traffic {
        assert!(self.succeeded(), "the job did not succeed\n{self}");
        let flows = self.stderr.lines().filter_map(Flow::parse).collect();
        let calls = self.stderr.lines().filter_map(Calls::parse).collect();
        let accesses = self.stderr.lines().filter_map(Accesses::parse).collect();
        Traffic::new(
            substitute_pml().is_none().then_some(flows),
            calls,
            accesses,
            self,
        )
    }

    /// Asserts that the job succeeded, with nothing but statistics on standard error.
    #[track_caller]
    pub fn quiet_traffic(&self) -> Traffic {
        let traffic = self.traffic();
        assert!(self.remarks().is_empty(), "the job was not quiet\n{self}");
        traffic
    }

    /// What a rank has reported of its calls of `routine`.
    pub fn stalls(&self, rank: u32, routine: &str) -> Vec<Stall<'_>> {
        let own = self.messages().into_iter().filter(|(by, _)| *by == rank);
        let own: Vec<_> = own.map(|(_, text)| text).collect();
        let start = format!("stalled in {routine} at ");
        let groups = own.chunk_by(|_, next| next.starts_with(' '));
        let reports = groups.filter(|group| group[0].starts_with(&start));
        let stall = |group: &[_]| Stall {
            headline: group[0],
            lines: group[1..].to_vec(),
            outcome: self,
        };
        reports.map(stall).collect()
    }

    /// Asserts that there is exactly one such report.
    #[track_caller]
    pub fn stall(&self, rank: u32, routine: &str) -> Stall<'_> {
        let mut reports = self.stalls(rank, routine);
        assert_eq!(
            reports.len(),
            1,
            "reports of {routine} by rank {rank}\n{self}"
        );
        reports.remove(0)
    }
}

fn choice_in(line: &str) -> Option<&str> {
    Some(line.strip_prefix("rucx[")?.split_once("] stats: chose ")?.1)
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "$ {}", self.command)?;
        match self.status {
            Some(status) => writeln!(f, "{status}")?,
            None => writeln!(f, "ran out of time")?,
        }
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let lines: Vec<_> = text.lines().collect();
            for (index, line) in lines.iter().enumerate() {
                // The cause is at the start of the output and the progress at its end.
                if index < SHOWN_AT_EACH_END || lines.len() - index <= SHOWN_AT_EACH_END {
                    writeln!(f, "{name} {:>3}| {line}", index + 1)?;
                }
            }
        }
        Ok(())
    }
}

/// The report of one stalled call.
pub struct Stall<'a> {
    pub headline: &'a str,
    pub lines: Vec<&'a str>,
    outcome: &'a Outcome,
}

impl Stall<'_> {
    /// How many of its lines hold `piece`.
    pub fn count(&self, piece: &str) -> usize {
        let lines = self.lines.iter();
        lines.filter(|line| line.contains(piece)).count()
    }

    #[track_caller]
    pub fn assert_has(&self, piece: &str) {
        let Self {
            headline, outcome, ..
        } = self;
        assert!(
            self.count(piece) > 0,
            "no line under {headline:?} holds {piece:?}\n{outcome}"
        );
    }
}

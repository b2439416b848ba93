//! One run of a launcher, until it ends, its time is up or the user interrupts it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::child;

/// Rare enough to take no measurable time from the ranks.
const TICK: Duration = Duration::from_millis(200);

pub enum End {
    Exited(ExitStatus, Duration),
    TimeUp,
    Interrupted,
}

pub struct Timer {
    is_interrupted: Arc<AtomicBool>,
}

/// A bit for each signal that we were started to ignore, as by `nohup`.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = (status.lines()).find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

impl Timer {
    /// From now on, a signal that would end this process ends only the run.
    pub fn new() -> io::Result<Self> {
        let (is_interrupted, ignored) = (Arc::default(), ignored_signals().unwrap_or(0));
        for signal in [SIGINT, SIGQUIT, SIGTERM, SIGHUP] {
            if ignored >> (signal - 1) & 1 == 0 {
                signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
            }
        }
        Ok(Self { is_interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub fn time(&self, command: &mut Command, limit: Duration, tick: impl Fn()) -> io::Result<End> {
        let start = Instant::now();
        // In our group it would get both the terminal's signal and ours, and on a second signal
        // mpirun exits without ending its ranks.
        let mut launcher = command.process_group(0).spawn()?;
        let (pid, (sender, ended)) = (Pid::from_child(&launcher), mpsc::channel());
        thread::spawn(move || {
            // It stays unreaped, so that its number remains its own for as long as we may signal it.
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            let _ = sender.send(start.elapsed());
        });
        let end = loop {
            match ended.recv_timeout(TICK) {
                // A batch system signals the launcher too, which is no failure of the contender's.
                _ if self.is_interrupted() => break End::Interrupted,
                Ok(time) => return Ok(End::Exited(launcher.wait()?, time)),
                Err(RecvTimeoutError::Timeout) if start.elapsed() < limit => tick(),
                Err(_) => break End::TimeUp,
            }
        };
        child::end(&mut launcher);
        Ok(end)
    }
}

//! A command and all its descendants, which end together.
//!
//! mpirun gives each rank a process group of its own, so the unit that holds a job is the session.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, thread};

use procfs::ProcResult;
use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal, setsid};

/// How long mpirun gets to remove its files, once it has been asked to stop.
const GRACE: Duration = Duration::from_secs(3);

pub struct Session {
    leader: Child,
}

/// Returns whether the condition came true in time.
pub fn wait_until(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

fn signal(pid: i32, signal: Signal) {
    // It may have exited by now.
    kill_process(Pid::from_raw(pid).unwrap(), signal).ok();
}

/// The status of a process that has not exited.
fn live(process: ProcResult<Process>) -> Option<Stat> {
    process.ok()?.stat().ok().filter(|stat| stat.state != 'Z')
}

impl Session {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        // SAFETY: the closure makes only system calls, which is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                // Ctrl-C does not reach a new session, so the job follows the test's thread.
                Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
            });
        }
        command.spawn().map(|leader| Self { leader })
    }

    fn id(&self) -> i32 {
        self.leader.id() as i32
    }

    pub fn leader(&self) -> u32 {
        self.leader.id()
    }

    pub fn members(&self) -> Vec<i32> {
        let everyone = all_processes().unwrap().filter_map(live);
        let members = everyone.filter(|stat| stat.session == self.id());
        members.map(|stat| stat.pid).collect()
    }

    /// The leader stays unreaped until the end, so that no stranger can get the session's id.
    pub fn is_over(&self) -> bool {
        live(Process::new(self.id())).is_none()
    }

    pub fn ask_to_stop(&self) {
        signal(self.id(), Signal::TERM);
        wait_until(Instant::now() + GRACE, || self.is_over());
    }

    /// Sends SIGKILL to every process that is left.
    pub fn kill(&self) {
        wait_until(Instant::now() + GRACE, || {
            let members = self.members();
            members.iter().for_each(|&pid| signal(pid, Signal::KILL));
            members.is_empty()
        });
    }

    pub fn finish(mut self) -> ExitStatus {
        self.kill();
        self.leader.wait().unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Ok(None) = self.leader.try_wait() {
            self.ask_to_stop();
            self.kill();
            self.leader.wait().ok();
        }
    }
}

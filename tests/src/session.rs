//! A command and all its descendants, which end together.
//!
//! mpirun gives each rank a process group of its own, so the unit that holds a job is the session.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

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

fn signal(pid: u32, signal: libc::c_int) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

/// The session of a process that has not exited.
fn session_of(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // After the name, which may hold anything, come the state, parent, group and session.
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.nth(2)?.parse().ok()
}

impl Session {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        // SAFETY: the closure makes only system calls, which is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                // Ctrl-C does not reach a new session, so the job follows the test's thread.
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
                Ok(())
            });
        }
        command.spawn().map(|leader| Self { leader })
    }

    pub fn members(&self) -> Vec<u32> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|&pid| session_of(pid) == Some(self.leader.id()))
            .collect()
    }

    /// The leader stays unreaped until the end, so that no stranger can get the session's id.
    pub fn is_over(&self) -> bool {
        session_of(self.leader.id()).is_none()
    }

    pub fn ask_to_stop(&self) {
        signal(self.leader.id(), libc::SIGTERM);
        wait_until(Instant::now() + GRACE, || self.is_over());
    }

    /// Sends SIGKILL to every process that is left.
    pub fn kill(&self) {
        wait_until(Instant::now() + GRACE, || {
            let members = self.members();
            members.iter().for_each(|&pid| signal(pid, libc::SIGKILL));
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

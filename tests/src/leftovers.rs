//! What a killed job leaves behind.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::Job;
use crate::session::wait_until;

const RANKS: usize = 3;

/// The names of what the processes have open or share by a mapping.
fn resources(processes: &[u32]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for pid in processes {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        let targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        names.extend(targets.map(|target| target.display().to_string()));
        for line in fs::read_to_string(format!("/proc/{pid}/maps"))
            .unwrap()
            .lines()
        {
            let fields: Vec<_> = line.split_whitespace().collect();
            if fields[1] == "rw-s" {
                names.insert(fields[5..].join(" "));
            }
        }
    }
    names
}

/// The Unix sockets that have a name, each as `socket:[INODE]` with that name.
fn named_sockets() -> Vec<(String, String)> {
    let table = fs::read("/proc/net/unix").unwrap();
    let table = String::from_utf8_lossy(&table);
    let sockets = table.lines().skip(1).filter_map(|line| {
        let mut fields = line.split_whitespace().skip(6);
        Some((
            format!("socket:[{}]", fields.next()?),
            fields.next()?.into(),
        ))
    });
    sockets.collect()
}

fn files_named_after_rucx(directory: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().contains("rucx") {
            found.push(entry.path());
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(files_named_after_rucx(&entry.path()));
        }
    }
    found
}

/// Kills a job whose ranks announce `talking`, and returns the names of what it held.
///
/// Other programs use /dev/shm and SysV segments too, so this looks at what the job itself holds.
#[track_caller]
pub fn assert_none_after_sigkill(job: Job) -> BTreeSet<String> {
    let job = job.on_shm().ranks(RANKS).without_vader();
    let job = (0..RANKS).fold(job.start(), |job, rank| job.awaiting("talking", rank));

    let held = resources(&job.processes());
    let holds = |start| held.iter().any(|name| name.starts_with(start));
    // Open MPI itself keeps one file open there, which it has already deleted.
    let has_a_name = |name: &String| name.starts_with("/dev/shm") && !name.ends_with("(deleted)");
    assert!(!held.iter().any(has_a_name) && !holds("/SYSV"), "{held:#?}");
    let mut sockets = named_sockets();
    sockets.retain(|(socket, name)| held.contains(socket) && name.contains("rucx"));
    assert!(!sockets.is_empty(), "{held:#?}");
    assert!(
        sockets.iter().all(|(_, name)| name.starts_with("@rucx-")),
        "{sockets:#?}"
    );

    job.kill();
    assert_eq!(job.processes(), [] as [u32; 0]);
    // A process counts as gone once its first thread has, and its descriptors go with the last.
    wait_until(Instant::now() + Duration::from_secs(10), || {
        let remaining = named_sockets();
        sockets.retain(|socket| remaining.contains(socket));
        sockets.is_empty()
    });
    assert_eq!(sockets, []);
    for directory in [job.directory(), Path::new("/dev/shm")] {
        assert_eq!(files_named_after_rucx(directory), [] as [PathBuf; 0]);
    }
    held
}

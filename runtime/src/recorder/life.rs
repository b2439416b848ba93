//! The start and the end of recording, which come with each life of the engine.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rucx::raw::Worker;
use rucx::raw::collective::Collectives;
use rucx_ompi::{launcher, process};
use rucx_params::Config;
use rucx_record::report::Process;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::adapters;
use super::file::RankFile;
use super::process::{IS_RECORDING, RECORDER, Recorder, is_recording, running};
use super::traffic::TrafficRecorder;

fn this_process() -> Process {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let program = std::env::args_os().next().unwrap_or_default();
    Process {
        job: launcher::job_name(),
        rank: process::rank_of(process::name()),
        ranks: launcher::job_size() as u32,
        host: process::host_name(),
        pid: std::process::id(),
        program: program.to_string_lossy().into(),
        version: rucx_version::TEXT.into(),
        started: (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()).as_nanos() as u64,
        cpus: cpus.map(|cpu| cpu as u32).collect(),
        is_spawned: std::env::var_os("OMPI_PARENT_PORT").is_some(),
    }
}

/// A job is worth more than its report, and so goes on without one.
fn create(directory: &Path, config: &Config) -> Option<&'static Recorder> {
    let adapters = adapters::of_host(config);
    let (file, times) = RankFile::create(directory, this_process())
        .inspect_err(|cause| {
            let directory = directory.display();
            process::warn(format_args!(
                "cannot write a report in {directory}: {cause}; going on without it"
            ))
        })
        .ok()?;
    for adapter in adapters {
        file.add(|file| file.adapter(adapter));
    }
    Some(RECORDER.get_or_init(|| Recorder::new(file, times)))
}

pub fn begin(config: &Config, collectives: &Arc<Collectives>) {
    let Some(directory) = config.report.as_ref().filter(|_| !is_recording()) else {
        return;
    };
    let Some(recorder) = RECORDER.get().or_else(|| create(directory, config)) else {
        return;
    };
    let mut records = recorder.records.lock();
    (records.calls, records.collectives) = (Default::default(), Arc::downgrade(collectives));
    drop(records);
    let traffic = TrafficRecorder::new(recorder, config);
    collectives.worker().set_observer(Box::new(traffic));
    recorder.times.has_finished.store(0, Relaxed);
    IS_RECORDING.store(true, Relaxed);
}

pub fn end(worker: &Worker) {
    let Some(recorder) = running() else { return };
    worker.sample();
    recorder.refresh();
    IS_RECORDING.store(false, Relaxed);
    recorder.times.elapsed.store(recorder.now(), Relaxed);
    recorder.times.has_finished.store(1, Relaxed);
}

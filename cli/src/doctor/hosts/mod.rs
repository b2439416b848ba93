//! `rucx doctor --host`.
//!
//! Each host, and then each pair, gets a job of its own, since one that fails or hangs would take a
//! common job with it.

mod agreement;
mod answer;
mod blame;
pub mod file;
mod host;
mod names;
mod pairs;
mod way;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rucx_params::{Config, LinkKind};

use self::blame::Survey;
use self::host::Host;
pub use self::names::Names;
use self::pairs::Pairs;
use self::way::Way;
use super::launch::{self, Launcher};
use super::report::Report;
use crate::error::Error;
use crate::install::Installation;

/// Each is an mpirun on this host, with up to two remote shells.
const MOST_JOBS_AT_ONCE: usize = 8;

pub fn check(
    report: &mut Report,
    installation: &Installation,
    config: &Config,
    lists: &[Names],
    timeout: Duration,
) {
    let outcome = Launcher::new(installation, timeout).and_then(|launcher| {
        let hosts = find_fit(report, &launcher, &names::distinct(lists))?;
        if !hosts.is_empty() {
            agreement::check(report, &hosts, &installation.open_mpi.version);
        }
        check_pairs(report, &launcher, config, &hosts)
    });
    if let Err(error) = outcome {
        report.error("hosts", &error);
    }
}

/// The hosts on which a rank has run, each under its first name.
fn find_fit(report: &mut Report, launcher: &Launcher, names: &[&str]) -> Result<Vec<Host>, Error> {
    let outcomes = run_each(names, &progress("hosts", names.len()), |name| {
        launcher.survey(name)
    })?;
    let mut fit = Vec::<Host>::new();
    for (name, outcome) in names.iter().zip(outcomes) {
        let subject = format!("host {name}");
        match Host::read(name, &outcome, launcher.timeout) {
            Err(unfit) => report.broken(&subject, unfit.problem, unfit.fix),
            Ok(host) => match fit.iter().find(|other| other.identity == host.identity) {
                Some(first) => report.skipped(&subject, format!("it is {} again", first.name)),
                None => fit.push(host),
            },
        }
    }
    if !fit.is_empty() {
        report.ok("hosts", format!("rucx runs on {} of them", fit.len()));
    }
    Ok(fit)
}

fn check_pairs(
    report: &mut Report,
    launcher: &Launcher,
    config: &Config,
    hosts: &[Host],
) -> Result<(), Error> {
    if hosts.len() < 2 {
        report.skipped("routes", "they need two hosts that run rucx");
        return Ok(());
    }
    let bar = progress("pairs", hosts.len());
    let survey = Survey::take(hosts.len(), move |pairs| {
        bar.set_length(hosts.len().max(bar.position() as usize + pairs.len()) as u64);
        run_each(pairs, &bar, |pair| {
            let outcome = launcher.measure(pair.map(|host| hosts[host].name.as_str()))?;
            Ok(Way::read(&outcome, launcher.timeout))
        })
    })?;
    let pairs = Pairs {
        hosts,
        survey,
        wants_verbs: config.tls.contains(LinkKind::Verbs),
    };
    agreement::check_mtus(report, hosts, &pairs.devices());
    pairs.report(report);
    Ok(())
}

/// It is drawn only on a terminal, and goes away when it is dropped.
fn progress(what: &'static str, count: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}");
    ProgressBar::new(count as u64)
        .with_style(style.expect("the template is valid"))
        .with_message(what)
        .with_finish(ProgressFinish::AndClear)
}

/// The results are in the order of the items.
fn run_each<T: Sync, R: Send>(
    items: &[T],
    bar: &ProgressBar,
    job: impl Fn(&T) -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    // A batch system may keep a second launch waiting until the first has ended.
    let width = match launch::allocation().next() {
        Some(_) => 1,
        None => MOST_JOBS_AT_ONCE.min(items.len()),
    };
    let next = AtomicUsize::new(0);
    let work = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let results = places.map_while(|at| Some((at, job(items.get(at)?))));
        Vec::from_iter(results.inspect(|_| bar.inc(1)))
    };
    bar.tick();
    let mut results = thread::scope(|scope| {
        let workers = Vec::from_iter((0..width).map(|_| scope.spawn(work)));
        let done = workers
            .into_iter()
            .map(|worker| worker.join().expect("no job panics"));
        Vec::from_iter(done.flatten())
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

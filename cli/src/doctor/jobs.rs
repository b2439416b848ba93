//! Real jobs, which must show in their statistics that rucx carried the data.

use std::fs;
use std::time::Duration;

use rucx_params::Config;

use super::launch::{Api, Launcher, Outcome, is_statistic};
use super::report::Report;
use crate::error::Error;
use crate::install::Installation;

const ATTACH: &str = "cross-memory attach";
const OPENSHMEM: &str = "OpenSHMEM job";

struct Jobs<'a> {
    report: &'a mut Report,
    launcher: Launcher,
}

pub fn check(report: &mut Report, installation: &Installation, config: &Config, timeout: Duration) {
    let outcome = Launcher::new(installation, timeout).and_then(|launcher| {
        let mut jobs = Jobs { report, launcher };
        jobs.run_all(config, installation.open_mpi.has_openshmem())
    });
    if let Err(error) = outcome {
        report.error("jobs", &error);
    }
}

impl Jobs<'_> {
    fn run_all(&mut self, config: &Config, has_openshmem: bool) -> Result<(), Error> {
        // These make a long message go by cross-memory attach wherever that is allowed.
        let by_attach = [
            ("pml_rucx_tls", "self,shm"),
            ("pml_rucx_rndv_thresh", "auto"),
            ("pml_rucx_single_copy_thresh", "0"),
        ];
        let Some(outcome) = self.run("MPI job on shm", Api::Mpi, &by_attach, "link=shm ")? else {
            self.report.skipped("other jobs", "the first must work");
            return Ok(());
        };
        match config.single_copy {
            false => self.report.skipped(ATTACH, "single_copy is off"),
            true if sent_by(&outcome, "protocol=single-copy ") => self.report.ok(ATTACH, "allowed"),
            true => {
                let read = |file| fs::read_to_string(file).unwrap_or_default();
                let scope = read("/proc/sys/kernel/yama/ptrace_scope");
                let fix = fix_for_attach(&scope, &read("/proc/self/status"));
                let text =
                    "denied, so a long message moves only while both its ranks are inside MPI";
                self.report.warning(ATTACH, text, fix);
            }
        }

        let by_tcp = [("pml_rucx_tls", "self,tcp")];
        self.run("MPI job on tcp", Api::Mpi, &by_tcp, "link=tcp ")?;

        if !has_openshmem {
            self.report.skipped(OPENSHMEM, "this Open MPI has none");
            return Ok(());
        }
        let puts = match config.direct_access {
            true => "protocol=direct ",
            false => "protocol=rma ",
        };
        let by_shm = [("pml_rucx_tls", "self,shm")];
        self.run(OPENSHMEM, Api::OpenShmem, &by_shm, puts)?;
        Ok(())
    }

    /// Reports on a job, and returns it if it sent data in the `way` that the statistics name.
    fn run(
        &mut self,
        subject: &str,
        api: Api,
        settings: &[(&str, &str)],
        way: &str,
    ) -> Result<Option<Outcome>, Error> {
        let always = [
            ("pml_rucx_devices", "lo"),
            ("pml_rucx_stats", "on"),
            ("pml_rucx_verbose", "0"),
        ];
        let outcome = self.launcher.run(api, &[&always, settings].concat())?;
        let problem = match outcome.status {
            Some(status) if status.success() && sent_by(&outcome, way) => {
                self.report
                    .ok(subject, "rucx carried the data of two ranks");
                return Ok(Some(outcome));
            }
            Some(status) if status.success() => {
                self.report.broken(
                    subject,
                    format!("it ran, but rucx sent nothing with {}", way.trim_end()),
                    "remove what chooses other components or links from openmpi-mca-params-override.conf, \
                     or from a script that wraps mpirun",
                );
                return Ok(None);
            }
            Some(status) => format!("it failed, with {status}"),
            None => format!(
                "it did not end within {} s",
                self.launcher.timeout.as_secs()
            ),
        };
        let fix = self.fix_for_failure(&outcome)?;
        let text = [problem].into_iter().chain(outcome.quoted());
        (self.report).broken(subject, text.collect::<Vec<_>>().join("\n"), fix);
        Ok(None)
    }

    fn fix_for_failure(&self, outcome: &Outcome) -> Result<&'static str, Error> {
        if outcome.has_complaint() {
            return Ok("remove the cause that this message names");
        }
        let without_rucx = [("pml", "ob1"), ("btl", "self,vader")];
        Ok(match self.launcher.run(Api::Mpi, &without_rucx)?.status {
            Some(status) if status.success() => {
                "install rucx again with this Open MPI on PATH, since an MPI job works without rucx"
            }
            Some(_) => "repair Open MPI or its parameters, since an MPI job fails without rucx too",
            None => {
                "raise --timeout on a busy host, or else repair Open MPI: an MPI job hangs without rucx too"
            }
        })
    }
}

fn sent_by(outcome: &Outcome, way: &str) -> bool {
    let mut statistics = outcome.output.lines().filter(|line| is_statistic(line));
    statistics.any(|line| line.contains(way) && !line.contains("sent_bytes=0 "))
}

/// `scope` is Yama's setting, and `status` the text of `/proc/self/status`.
fn fix_for_attach(scope: &str, status: &str) -> &'static str {
    let has_filter = (status.lines()).any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    match scope.trim() {
        "2" => "run `sysctl kernel.yama.ptrace_scope=1` as root",
        "3" => "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot",
        _ if has_filter => {
            "let the container call process_vm_readv and process_vm_writev; for Docker, add --cap-add SYS_PTRACE"
        }
        _ => "let SELinux, AppArmor or the sandbox allow ptrace between the processes of one user",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_for_a_denied_attach_follows_its_cause() {
        let (filtered, free) = ("Seccomp:\t2\n", "Seccomp:\t0\nSeccomp_filters:\t2\n");
        assert!(fix_for_attach("2\n", filtered).contains("sysctl kernel"));
        assert!(fix_for_attach("3\n", free).contains("reboot"));
        assert!(fix_for_attach("1\n", filtered).contains("SYS_PTRACE"));
        assert!(fix_for_attach("", free).contains("SELinux"));
    }
}

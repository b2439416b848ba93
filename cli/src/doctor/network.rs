//! The devices that reach other hosts, and the locked memory that verbs needs.

use std::fs;

use rucx::Link;
use rucx::raw::{Device, DeviceKind, Survey};
use rucx_params::{Config, LinkKind};
use rustix::process::{Resource, getrlimit};

use super::report::Report;
use crate::error::Error;

const INTERFACES: &str = "interfaces";
const LOCKED_MEMORY: &str = "locked memory";
pub const MEMLOCK_FIX: &str = "add `* - memlock unlimited` to /etc/security/limits.conf on every host and log in again; \
    for a service such as slurmd, set LimitMEMLOCK=infinity; for Docker, add --ulimit memlock=-1";

pub fn check(report: &mut Report, config: &Config) {
    if let Err(error) = judge(report, config) {
        report.error(INTERFACES, &error);
    }
}

fn names(devices: &[Device]) -> String {
    let mut names: Vec<_> = devices.iter().map(|device| device.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    names.join(", ")
}

fn judge(report: &mut Report, config: &Config) -> Result<(), Error> {
    let survey = |link| Survey::of(link, config, 1);
    let (tcp, verbs) = (survey(Link::Tcp)?, survey(Link::Verbs)?);
    let has_verbs = verbs.absence.is_none();
    let reaches_out =
        |device: &Device| !matches!(device.kind, DeviceKind::Loopback | DeviceKind::Down);

    if has_verbs || tcp.devices.iter().any(reaches_out) {
        let present = [("verbs", &verbs), ("tcp", &tcp)].into_iter();
        let uses: Vec<_> = (present.filter(|(_, survey)| survey.absence.is_none()))
            .map(|(link, survey)| format!("{link} on {}", names(&survey.devices)))
            .collect();
        report.ok(INTERFACES, uses.join("; "));
    } else {
        report_isolation(report, config, &tcp, &verbs)?;
    }

    let has_adapter =
        fs::read_dir("/sys/class/infiniband").is_ok_and(|mut all| all.next().is_some());
    if let Some(reason) = &verbs.absence
        && has_adapter
        && config.tls.contains(LinkKind::Verbs)
    {
        report.warning(
            INTERFACES,
            format!("this host has an RDMA adapter that rucx will not use: {reason}"),
            "install libibverbs and its providers (on Debian: ibverbs-providers), see that `ibv_devinfo` \
             shows an active port, and correct any parameter that is named",
        );
    }
    check_locked_memory(report, has_verbs);
    Ok(())
}

/// For a host from which no link leads to another.
fn report_isolation(
    report: &mut Report,
    config: &Config,
    tcp: &Survey,
    verbs: &Survey,
) -> Result<(), Error> {
    const ONE_HOST: &str = "jobs are confined to this host";
    let allows = |kind| config.tls.contains(kind);
    let existing = names(&Survey::of(Link::Tcp, &Config::default(), 1)?.devices);
    let place = match config.devices.follows_btl_tcp() {
        true => format!("devices, which overrides {}", config.devices.tcp_setting()),
        false => "devices or UCX_NET_DEVICES".to_owned(),
    };
    let choose = format!("choose others in {place}; this host has {existing}");
    let allow = "allow shm and tcp in tls or UCX_TLS";
    match (&tcp.absence, &verbs.absence) {
        (None, _) => report.warning(
            INTERFACES,
            format!("{ONE_HOST}, since tcp has only {}", names(&tcp.devices)),
            match config.devices == Config::default().devices {
                true => "bring up a network device with an address",
                false => &choose,
            },
        ),
        (Some(reason), _) if allows(LinkKind::Tcp) => report.broken(INTERFACES, reason, choose),
        (Some(no_tcp), Some(no_verbs)) if allows(LinkKind::Verbs) || !allows(LinkKind::Shm) => {
            report.broken(INTERFACES, format!("{no_tcp}, and {no_verbs}"), allow)
        }
        (Some(reason), _) => report.warning(INTERFACES, format!("{ONE_HOST}: {reason}"), allow),
    }
    Ok(())
}

fn check_locked_memory(report: &mut Report, has_verbs: bool) {
    let Some(limit) = getrlimit(Resource::Memlock).current else {
        return report.ok(LOCKED_MEMORY, "unlimited");
    };
    let limit = format!("`ulimit -l` allows {} KiB", limit >> 10);
    match has_verbs {
        false => report.ok(LOCKED_MEMORY, format!("{limit}, and only verbs needs any")),
        true => report.warning(
            LOCKED_MEMORY,
            format!("{limit}; beyond that, verbs copies long messages or gives up a port"),
            MEMLOCK_FIX,
        ),
    }
}

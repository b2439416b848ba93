//! Whether the hosts agree in their versions, limits and MTUs.

use std::collections::{BTreeMap, BTreeSet};

use super::host::{Host, Limit, UNLIMITED};
use crate::doctor::network::MEMLOCK_FIX;
use crate::doctor::report::Report;

/// What the hosts should have where they are evenly divided.
const OWN_VERSION: &str = rucx_version::TEXT;

/// Hosts by a value of theirs.
struct Groups<'a, T>(BTreeMap<T, Vec<&'a str>>);

impl<'a, T: Ord + Clone> Groups<'a, T> {
    fn of(hosts: &'a [Host], value: impl Fn(&'a Host) -> T) -> Self {
        Self::from(hosts.iter().map(|host| (value(host), host.name.as_str())))
    }

    fn from(values: impl IntoIterator<Item = (T, &'a str)>) -> Self {
        let mut groups = BTreeMap::<T, Vec<_>>::new();
        for (value, name) in values {
            groups.entry(value).or_default().push(name);
        }
        Self(groups)
    }

    /// The commonest value. Among equally common ones it is the most `favoured`, if one is.
    fn usual<K: Ord>(&self, favoured: impl Fn(&T) -> K) -> Option<T> {
        let weight = |(value, names): (&T, &Vec<_>)| (names.len(), favoured(value));
        let most = self.0.iter().map(weight).max()?;
        let mut best = self.0.iter().filter(|&group| weight(group) == most);
        best.next()
            .filter(|_| best.next().is_none())
            .map(|(value, _)| value.clone())
    }

    /// Such as `h2 has 1500; h3, h4 have 1400`.
    fn listed(&self, is_wanted: impl Fn(&T) -> bool, show: impl Fn(&T) -> String) -> String {
        let wanted = self.0.iter().filter(|(value, _)| is_wanted(value));
        let parts = wanted.map(|(value, names)| {
            let verb = if names.len() == 1 { "has" } else { "have" };
            format!("{} {verb} {}", names.join(", "), show(value))
        });
        Vec::from_iter(parts).join("; ")
    }

    /// What is wrong, unless no value `is_worse` than the usual one.
    fn oddity(
        &self,
        usual: Option<&T>,
        is_worse: impl Fn(&T, &T) -> bool,
        show: impl Fn(&T) -> String,
    ) -> Option<String> {
        let Some(usual) = usual else {
            return Some(self.listed(|_| true, show));
        };
        let odd = self.listed(|value| is_worse(value, usual), &show);
        (!odd.is_empty()).then(|| format!("{odd}, where the others have {}", show(usual)))
    }
}

pub fn check(report: &mut Report, hosts: &[Host], own_open_mpi: &str) {
    let texts = |value: fn(&Host) -> &String| Groups::of(hosts, |host| value(host).clone());
    let fix = "install one release of rucx on all hosts";
    check_equal(report, "rucx", texts(|it| &it.rucx), OWN_VERSION, fix);
    let fix = "have the same Open MPI first on every host's PATH, also in a shell that is not interactive";
    check_equal(
        report,
        "Open MPI's ranks",
        texts(|it| &it.open_mpi),
        own_open_mpi,
        fix,
    );
    let fix = "boot all hosts into one kernel, unless they are meant to differ";
    check_equal(report, "kernel", texts(|it| &it.kernel), "", fix);

    check_locked_memory(report, hosts);
    let fix = "raise nofile in /etc/security/limits.conf there, or LimitNOFILE for a service such as slurmd";
    let groups = Groups::of(hosts, |host| host.nofile);
    check_limit(report, "open files", groups, |count| count.to_string(), fix);
}

/// `used` are the devices that each host's lanes have. Any other may have what MTU it likes.
pub fn check_mtus(report: &mut Report, hosts: &[Host], used: &[BTreeSet<String>]) {
    let values = hosts.iter().zip(used).filter_map(|(host, devices)| {
        let mtus = BTreeSet::from_iter(devices.iter().filter_map(|name| host.mtus.get(name)));
        let mtus = Vec::from_iter(mtus.iter().map(ToString::to_string));
        (!mtus.is_empty()).then(|| (mtus.join(" and "), host.name.as_str()))
    });
    let groups = Groups::from(values);
    let fix = "give the devices of one network one MTU, with `ip link set DEVICE mtu BYTES`";
    match groups.0.is_empty() {
        true => report.skipped("MTU", "it is known only for lanes of TCP"),
        false => check_equal(report, "MTU", groups, "", fix),
    }
}

fn check_equal(report: &mut Report, subject: &str, groups: Groups<String>, own: &str, fix: &str) {
    let usual = groups.usual(|value| value == own);
    match groups.oddity(usual.as_ref(), String::ne, String::clone) {
        Some(text) => report.warning(subject, text, fix),
        None => report.ok(subject, usual.unwrap_or_default()),
    }
}

fn kibibytes(bytes: u64) -> String {
    format!("{} KiB", bytes >> 10)
}

fn check_locked_memory(report: &mut Report, hosts: &[Host]) {
    const SUBJECT: &str = "locked memory";
    let is_pinched = |host: &&Host| host.has_adapter && host.memlock.soft != UNLIMITED;
    let pinched = hosts.iter().filter(is_pinched);
    let pinched = Groups::from(pinched.map(|host| (host.memlock.soft, host.name.as_str())));
    if pinched.0.is_empty() {
        let groups = Groups::of(hosts, |host| host.memlock);
        return check_limit(report, SUBJECT, groups, kibibytes, MEMLOCK_FIX);
    }
    let limits = pinched.listed(|_| true, |&bytes| kibibytes(bytes));
    let text = format!("{limits}; beyond that, verbs copies long messages or gives up a port");
    report.warning(SUBJECT, text, MEMLOCK_FIX);
}

fn check_limit(
    report: &mut Report,
    subject: &str,
    groups: Groups<Limit>,
    unit: fn(u64) -> String,
    fix: &str,
) {
    let amount = |amount| match amount {
        UNLIMITED => "no limit".into(),
        _ => unit(amount),
    };
    let show = |limit: &Limit| match limit.soft == limit.hard {
        true => amount(limit.soft),
        false => format!("{} (hard: {})", amount(limit.soft), amount(limit.hard)),
    };
    let usual = groups.usual(|&limit| limit);
    match groups.oddity(usual.as_ref(), is_lower, show) {
        Some(text) => report.warning(subject, text, fix),
        None => report.ok(subject, usual.as_ref().map(show).unwrap_or_default()),
    }
}

/// Some systems derive a limit from the size of memory, which differs a little between like hosts.
fn is_lower(limit: &Limit, usual: &Limit) -> bool {
    let is_short = |ours: u64, theirs: u64| ours < theirs - theirs / 10;
    is_short(limit.soft, usual.soft) || is_short(limit.hard, usual.hard)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 4] = ["h1", "h2", "h3", "h4"];

    fn oddity(values: &[&'static str], own: &str) -> Option<String> {
        let groups = Groups::from(values.iter().copied().zip(NAMES));
        let usual = groups.usual(|value| *value == own);
        groups.oddity(usual.as_ref(), |a, b| a != b, ToString::to_string)
    }

    #[test]
    fn the_minority_is_odd_and_a_tie_blames_nobody() {
        assert_eq!(oddity(&["a", "a"], ""), None);
        let one = "h2 has b, where the others have a";
        assert_eq!(oddity(&["a", "b", "a"], "b").unwrap(), one);
        assert_eq!(oddity(&["a", "b"], "a").unwrap(), one);
        let tie = "h1, h3 have a; h2, h4 have b";
        assert_eq!(oddity(&["a", "b", "a", "b"], "").unwrap(), tie);
    }

    #[test]
    fn only_a_clearly_lower_limit_is_odd() {
        let limit = |soft, hard| Limit { soft, hard };
        let usual = limit(1024, UNLIMITED);
        assert!(is_lower(&limit(512, UNLIMITED), &usual) && is_lower(&limit(1024, 4096), &usual));
        assert!(!is_lower(&limit(1000, UNLIMITED), &usual));
        assert!(!is_lower(&limit(4096, UNLIMITED), &usual));
    }
}

//! Makes a command line run on ob1 or on ucx, as it would for somebody who had chosen that one.

use super::parameters::PREFIXES;
use super::selection::{self, OURS};
use super::{files, monitoring, settings};
use crate::command_line::CommandLine;
use crate::error::Error;
use crate::open_mpi::{self, Listing, OpenMpi};
use crate::series::Runtime;

const UCX: &str = "ucx";
/// The frameworks in which rucx has components, beside the PML and the SPML. Those stand aside in a
/// job that is not rucx's, so a list that holds nothing else would leave it without any.
const COMPANIONS: [&str; 3] = ["osc", "coll", "mpool"];
const OPENSHMEM_COMPANIONS: [&str; 3] = ["atomic", "sshmem", "scoll"];

/// What an Open MPI has beside rucx, and what its environment and parameter files select.
pub struct Stock {
    mpi: Listing,
    /// Only for an OpenSHMEM job.
    openshmem: Option<Listing>,
}

impl Stock {
    pub fn of(ompi: &OpenMpi, shmem: bool) -> Result<Self, Error> {
        let mpi = ompi.everything()?;
        // If it has not answered at all, every peer would seem absent.
        mpi.selection("pml")?;
        let openshmem = shmem.then(|| ompi.everything_of_openshmem()).transpose()?;
        Ok(Self { mpi, openshmem })
    }

    /// The component that this peer needs and Open MPI lacks, if any.
    pub fn lacks(&self, peer: &str) -> Option<String> {
        let spml = self.openshmem.iter().map(|listing| ("spml", listing));
        let mut needed = spml.chain([("pml", &self.mpi)]);
        let (framework, _) =
            needed.find(|(framework, listing)| !listing.has_component(framework, peer))?;
        Some(format!("{framework}/{peer}"))
    }

    /// Overrides every other choice, the line's too.
    pub fn select(&self, ompi: &OpenMpi, line: &mut CommandLine, peer: &str) {
        let is_monitored = monitoring::is_wanted(ompi, line);
        selection::overrule(line, peer);
        match is_monitored {
            true => force(line, "pml", &format!("{peer},monitoring")),
            false => line.set_default("pml", peer),
        }
        for framework in COMPANIONS {
            choose_companions(line, &self.mpi, framework, peer);
        }
        if let Some(listing) = &self.openshmem {
            line.set_default("spml", peer);
            for framework in OPENSHMEM_COMPANIONS {
                choose_companions(line, listing, framework, peer);
            }
        }
        if peer == UCX {
            encourage_ucx(ompi, line, self.openshmem.is_some());
        }
    }
}

fn force(line: &mut CommandLine, name: &str, value: &str) {
    replace(line, name, value);
    line.set_default(name, value);
}

fn replace(line: &mut CommandLine, name: &str, value: &str) {
    let wanted = open_mpi::variable(name);
    settings::rewrite(line, |name, old| {
        (name == wanted && old.is_some()).then(|| value.into())
    });
}

fn encourage_ucx(ompi: &OpenMpi, line: &mut CommandLine, shmem: bool) {
    // These only decide whether ucx runs, and by default it declines a host without adapters.
    for name in ["tls", "devices"] {
        for prefix in PREFIXES {
            replace(line, &format!("{prefix}{name}"), "any");
        }
        line.set_default(&format!("pml_ucx_{name}"), "any");
    }
    // With Open MPI's memory hooks in place of UCX's own, 4.1's spml/ucx crashes at exit.
    let is_chosen = PREFIXES.iter().any(|prefix| {
        let variable = open_mpi::variable(&format!("{prefix}opal_mem_hooks"));
        settings::given(line, &variable).is_some()
    });
    if shmem && matches!(ompi.series.runtime, Runtime::Orte) && !is_chosen {
        line.set_default("opal_common_ucx_opal_mem_hooks", "0");
    }
}

fn choose_companions(line: &mut CommandLine, listing: &Listing, framework: &str, peer: &str) {
    let (wanted, mut is_typed) = (open_mpi::variable(framework), false);
    settings::rewrite(line, |name, value| {
        let list = value.filter(|_| name == wanted)?;
        is_typed = true;
        adapted(framework, list, peer, &[])
    });
    // Open MPI cannot be asked what these files choose, and the line would override them.
    if is_typed || files::any_mentions(&files::named_by(line), |word| word == framework) {
        return;
    }
    // Debian excludes both, which leaves ucx without its own windows, and ob1 with none over TCP.
    let lifted: &[_] = match framework {
        "osc" => &[UCX, "pt2pt"],
        _ => &[],
    };
    let inherited = listing.selection(framework).unwrap_or_default();
    if let Some(list) = adapted(framework, &inherited, peer, lifted) {
        line.set_default(framework, list);
    }
}

/// What takes the place of a list of components, if anything must. `lifted` are no longer excluded.
fn adapted(framework: &str, list: &str, peer: &str, lifted: &[&str]) -> Option<String> {
    // osc/ucx also runs beside ob1, and would have UCX carry that job's data.
    let foreign: &[_] = match framework == "osc" && peer != UCX {
        true => &[OURS, UCX],
        false => &[OURS],
    };
    let list = list.trim();
    let listed = list.trim_start_matches('^').split(',').map(str::trim);
    let listed = listed.filter(|name| !name.is_empty());
    let mut kept: Vec<_> = listed.clone().collect();
    kept.retain(|name| !foreign.contains(name));
    if list.is_empty() || list.starts_with('^') {
        kept.retain(|name| !lifted.contains(name));
        return (framework == "osc").then(|| format!("^{}", [foreign, &kept].concat().join(",")));
    }
    match kept.len() {
        0 => Some(format!("^{}", foreign.join(","))),
        count => (count < listed.count()).then(|| kept.join(",")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_loses_only_what_is_foreign_to_the_peer() {
        for (framework, list, peer, expected) in [
            ("coll", "", "ob1", None),
            ("coll", "^han", "ob1", None),
            ("coll", "tuned,basic", "ucx", None),
            ("coll", "rucx, basic,self", "ucx", Some("basic,self")),
            ("atomic", "rucx", "ucx", Some("^rucx")),
            ("osc", "ucx", "ucx", None),
            ("osc", "ucx", "ob1", Some("^rucx,ucx")),
            ("osc", "sm,ucx", "ob1", Some("sm")),
            ("osc", "^ucx", "ucx", Some("^rucx,ucx")),
        ] {
            let found = adapted(framework, list, peer, &[]);
            assert_eq!(found.as_deref(), expected, "{framework}={list} for {peer}");
        }
    }

    #[test]
    fn each_peer_gets_the_windows_that_a_site_has_excluded() {
        let of = |peer| adapted("osc", "^ucx,pt2pt,sm", peer, &[UCX, "pt2pt"]).unwrap();
        assert_eq!([of("ucx"), of("ob1")], ["^rucx,sm", "^rucx,ucx,sm"]);
    }
}

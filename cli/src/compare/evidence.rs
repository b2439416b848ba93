//! What a run's standard error says of the components that it had, of its ranks, and of why it failed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// With these, each rank names its PML and SPML. A script, an application file or a site's override
/// file can choose other ones than the line does.
pub const REQUEST: [(&str, &str); 2] = [
    ("OMPI_MCA_pml_base_verbose", "10"),
    ("OMPI_MCA_spml_base_verbose", "10"),
];
/// What marks the lines that [`REQUEST`] causes.
const REQUESTED: [&str; 7] = [
    "mca: base: ",
    "select: ",
    " best priority ",
    "spml_base_select",
    "check:select",
    "_set_selected",
    "_check_selected",
];
const MOST_QUOTED_LINES: usize = 4;

fn lines(file: &Path) -> impl Iterator<Item = String> {
    let lines = File::open(file).map(|file| BufReader::new(file).split(b'\n'));
    let lines = lines.into_iter().flatten().map_while(Result::ok);
    lines.map(|line| String::from_utf8_lossy(&line).into_owned())
}

pub fn selected(file: &Path) -> BTreeSet<String> {
    let named = |line: String| {
        let (name, rest) = line.split_once("select: component ")?.1.split_once(' ')?;
        rest.starts_with("selected").then(|| name.to_owned())
    };
    lines(file).filter_map(named).collect()
}

/// Several processes, none of which has named another.
pub struct Loners {
    pub count: usize,
    /// Without `pmix_base_collect_data`, the ranks of a sound job know only those on their own host.
    pub share_a_host: bool,
}

/// Each rank compares its PML with that of rank 0, which says that it need not.
pub fn loners(file: &Path) -> Option<Loners> {
    let mut processes = BTreeSet::new();
    for line in lines(file) {
        if line.contains("check:select: checking my pml") {
            return None;
        }
        // `[HOST:PID] `, which may follow the launcher's tags or a piece of the program's output.
        let process = || {
            let (start, _) = line.split_once("] check:select: PML check not necessary on self")?;
            let (host, pid) = start.rsplit_once('[')?.1.rsplit_once(':')?;
            Some((host.to_owned(), pid.to_owned()))
        };
        processes.extend(process());
    }
    let hosts = BTreeSet::from_iter(processes.iter().map(|(host, _)| host));
    (processes.len() > 1).then_some(Loners {
        count: processes.len(),
        share_a_host: hosts.len() < processes.len(),
    })
}

/// Ranks name each other as `[[LAUNCHER,JOB],RANK]`. Spawned jobs have their parent's launcher.
pub fn has_several_launchers(file: &Path) -> bool {
    let launcher = |line: String| {
        let (_, check) = line.split_once("check:select: checking my pml")?;
        let (number, _) = check.split_once(" process [[")?.1.split_once(',')?;
        number.parse::<u32>().ok()
    };
    BTreeSet::from_iter(lines(file).filter_map(launcher)).len() > 1
}

pub fn has_refused_launcher(file: &Path) -> bool {
    lines(file).any(|line| line.contains("does not support recursive calls"))
}

/// The first lines that are the job's or the launcher's own.
pub fn complaints(file: &Path) -> Vec<String> {
    let is_telling = |line: &String| {
        line.contains(char::is_alphanumeric) && !REQUESTED.iter().any(|mark| line.contains(mark))
    };
    let first = lines(file).filter(is_telling).take(MOST_QUOTED_LINES);
    let printable = |line: String| line.chars().filter(|c| !c.is_control()).take(200).collect();
    first.map(printable).collect()
}

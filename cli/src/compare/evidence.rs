//! What a run's standard error says of the components that it had, and of why it failed.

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

/// The first lines that are the job's or the launcher's own.
pub fn complaints(file: &Path) -> Vec<String> {
    let is_telling = |line: &String| {
        line.contains(char::is_alphanumeric) && !REQUESTED.iter().any(|mark| line.contains(mark))
    };
    let first = lines(file).filter(is_telling).take(MOST_QUOTED_LINES);
    let printable = |line: String| line.chars().filter(|c| !c.is_control()).take(200).collect();
    first.map(printable).collect()
}

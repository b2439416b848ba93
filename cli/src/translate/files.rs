//! Parameter files that only the launcher will read.

use std::fs;
use std::path::Path;

use super::settings;
use crate::command_line::CommandLine;
use crate::open_mpi;

/// The launcher's options that name parameter files.
const FILE_OPTIONS: [&str; 2] = ["tune", "am"];

/// The lists of files that the line and its application file give.
pub fn named_by(line: &mut CommandLine) -> Vec<String> {
    let mut lists = Vec::new();
    settings::read(line, |name, value| {
        if name.starts_with(&open_mpi::variable("mca_base_")) && name.contains("_file") {
            lists.push(value.unwrap_or_default().trim().to_owned());
        }
    });
    for context in line.contexts() {
        let named = FILE_OPTIONS
            .iter()
            .flat_map(|option| context.values(option));
        lists.extend(named.map(|list| list.to_string_lossy().into_owned()));
    }
    lists
}

/// Whether a file in these lists has such a word outside its comments.
pub fn any_mentions(lists: &[String], is_it: impl Fn(&str) -> bool) -> bool {
    let has_it = |line: &str| {
        let code = line.split('#').next().unwrap_or_default();
        (code.split(|c: char| !c.is_alphanumeric() && c != '_')).any(&is_it)
    };
    let mut files = lists.iter().flat_map(|list| list.split(','));
    files.any(|file| {
        // Opening a FIFO would block.
        Path::new(file).is_file()
            && fs::read(file).is_ok_and(|text| String::from_utf8_lossy(&text).lines().any(has_it))
    })
}

//! Tells OpenSHMEM programs from others by the libraries that they need.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use crate::command_line::{CommandLine, Context, assigned};
use crate::libraries;

/// Whether any program of the job needs liboshmem.
pub fn is_openshmem(line: &CommandLine) -> bool {
    let in_file = line.application_file().unwrap_or_default();
    line.contexts().iter().chain(&in_file).any(runs_openshmem)
}

/// Each wrapper has a syntax of its own, so any word may be the rank, as may any piece of a shell's
/// `-c` argument. The first that names an MPI or OpenSHMEM program is; the rest are its arguments.
fn runs_openshmem(context: &Context) -> bool {
    let working = context.value("wdir").or(context.value("wd"));
    let working = Path::new(working.unwrap_or(".".as_ref()));
    let program_path: Vec<_> = (context.value("path").into_iter().flat_map(env::split_paths))
        .chain(directories(context, "PATH"))
        .chain([PathBuf::new()])
        .map(|directory| working.join(directory))
        .collect();
    let library_path: Vec<_> = directories(context, "LD_LIBRARY_PATH")
        .iter()
        .map(|directory| working.join(directory))
        .collect();

    for word in context.program.iter().flat_map(|word| with_pieces(word)) {
        let file = if word.as_bytes().contains(&b'/') {
            Some(working.join(word)).filter(|file| is_executable(file))
        } else {
            let mut files = program_path.iter().map(|directory| directory.join(word));
            files.find(|file| is_executable(file))
        };
        let Some(file) = file else { continue };
        let names = libraries::needed_by(&file, &library_path);
        let needs = |stem: &[u8]| names.iter().any(|name| name.as_bytes().starts_with(stem));
        if needs(b"liboshmem.so") {
            return true;
        }
        if needs(b"libmpi.so") {
            return false;
        }
    }
    false
}

/// The word, then the parts that a shell would make of it, if it would make several.
fn with_pieces(word: &OsStr) -> impl Iterator<Item = &OsStr> {
    let pieces = word
        .as_bytes()
        .split(|byte| b" \t\n;&|()<>'\"".contains(byte));
    let pieces = pieces.map(OsStr::from_bytes);
    iter::once(word).chain(pieces.filter(move |piece| !piece.is_empty() && *piece != word))
}

/// The directories that a search variable may hold in the rank: from `env`, `-x` or our own.
fn directories(context: &Context, variable: &str) -> Vec<PathBuf> {
    let inherited = env::var_os(variable);
    let words = context
        .values("x")
        .chain(context.program.iter().map(AsRef::as_ref));
    let typed = words.filter_map(|word| assigned(word, variable));
    let lists = typed.rev().chain(inherited.as_deref());
    lists.flat_map(env::split_paths).collect()
}

fn is_executable(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

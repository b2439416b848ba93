//! Compiles the C programs in `programs/`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

const FLAGS: [&str; 7] = [
    "-std=gnu11",
    "-O2",
    "-g",
    "-pthread",
    "-Wall",
    "-Wextra",
    "-Werror",
];

/// Compiles `programs/NAME.c` once per test run, so that it follows the `mpicc` on `PATH`.
pub fn compile(name: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let directory = env::current_exe().unwrap().with_file_name("programs");
    let program = directory.join(name);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if compiled.contains(name) {
        return program;
    }

    fs::create_dir_all(&directory).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("programs/{name}.c"));
    // Another test run may be starting the program, and must not find it half written.
    let draft = program.with_extension(process::id().to_string());
    let output = Command::new("mpicc")
        .args(FLAGS)
        .arg(&source)
        .arg("-o")
        .arg(&draft)
        .output()
        .expect("cannot run mpicc (on Debian it is in libopenmpi-dev)");
    assert!(
        output.status.success(),
        "mpicc failed on {}:\n{}",
        source.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    fs::rename(draft, &program).unwrap();
    compiled.insert(name.into());
    program
}

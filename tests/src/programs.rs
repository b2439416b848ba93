//! Compiles the C programs in `programs/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Mutex, PoisonError};

use crate::{emulation, open_mpi, stage};

const FLAGS: [&str; 7] = [
    "-std=gnu11",
    "-O2",
    "-g",
    "-pthread",
    "-Wall",
    "-Wextra",
    "-Werror",
];

/// Decides where a program's static data lies, and how much of it ends up read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linking {
    Pie,
    FixedAddress,
    NoRelro,
    FullRelro,
    /// Calls go through the table of addresses, and the program has a fixed address.
    NoPlt,
    /// Large objects lie in a writable segment of their own.
    TwoSegments,
    /// It has no symbols.
    Stripped,
    /// AddressSanitizer puts gaps between variables, and watches them.
    Sanitized,
    /// Its parallel regions have all static data shared at the start.
    OpenMp,
}

impl Linking {
    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Pie => &["-fPIE", "-pie"],
            Self::FixedAddress => &["-fno-PIE", "-no-pie"],
            Self::NoRelro => &["-fPIE", "-pie", "-Wl,-z,norelro"],
            Self::FullRelro => &["-fPIE", "-pie", "-Wl,-z,relro,-z,now"],
            Self::NoPlt => &["-fno-PIE", "-no-pie", "-fno-plt"],
            Self::Stripped => &["-s"],
            Self::Sanitized => &["-fsanitize=address"],
            Self::OpenMp => &["-fopenmp"],
            Self::TwoSegments => &[
                "-fPIE",
                "-pie",
                "-mcmodel=medium",
                "-mlarge-data-threshold=4096",
            ],
        }
    }
}

/// Compiles `programs/NAME.c`.
pub fn mpi(name: &str) -> PathBuf {
    compile("mpicc", &[], name, &name.replace('/', "-"))
}

/// The same for a program that includes Open MPI's devel headers.
pub fn mpi_with_devel_headers(name: &str) -> PathBuf {
    let directories = open_mpi::header_directories();
    let flags = directories.lines().flat_map(|path| ["-isystem", path]);
    compile("mpicc", &flags.collect::<Vec<_>>(), name, name)
}

/// The command that starts a program which cargo has linked, on the `libmpi` of the Open MPI on
/// `PATH`. Both series have the same binary interface.
pub fn loader() -> [String; 2] {
    let directories = open_mpi::ask("libdirs").replace(' ', ":");
    ["env".into(), format!("LD_LIBRARY_PATH={directories}")]
}

/// Compiles `programs/shmem/NAME.c`.
pub fn shmem(name: &str, linking: Linking) -> PathBuf {
    let (source, program) = (format!("shmem/{name}"), format!("shmem-{name}-{linking:?}"));
    compile("oshcc", linking.flags(), &source, &program)
}

/// The same as a shared library, with the macro `role` defined.
pub fn shmem_library(name: &str, role: &str) -> PathBuf {
    let flags = ["-shared", "-fPIC", &format!("-D{role}")];
    let library = format!("libshmem-{name}-{role}");
    compile("oshcc", &flags, &format!("shmem/{name}"), &library)
}

/// The same with `$(rucx env --link)`, as docs/openshmem.md says.
pub fn shmem_by_recipe(name: &str) -> PathBuf {
    let mut command = process::Command::new(stage::rucx());
    let output = command.args(["env", "--link"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let flags = String::from_utf8(output.stdout).unwrap();
    let flags: Vec<_> = flags.split_whitespace().collect();
    compile("oshcc", &flags, &format!("shmem/{name}"), name)
}

/// Whether the program was made after the last change to its source and to any header.
fn is_fresh(program: &Path, source: &Path) -> bool {
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let headers = (source.ancestors().skip(1).take(2))
        .flat_map(|directory| fs::read_dir(directory).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "h"));
    let mut inputs = headers.chain([source.to_owned()]);
    inputs.all(|input| changed(&input) < changed(program))
}

/// Makes each program once per test run, so that it follows the compiler on `PATH`. An emulated
/// machine would take long over that, and uses what `compile_programs` has made outside it.
fn compile(compiler: &str, flags: &[&str], source: &str, name: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

    let directory = stage::workspace().join("target/programs");
    let directory = directory.join(open_mpi::identity());
    let program = directory.join(name);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if compiled.contains(name) {
        return program;
    }

    fs::create_dir_all(&directory).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("programs/{source}.c"));
    if emulation::is_on() && is_fresh(&program, &source) {
        return program;
    }
    // Another test run may be starting the program, and must not find it half written.
    let draft = program.with_extension(process::id().to_string());
    let output = open_mpi::compiler(compiler)
        .args(FLAGS)
        .args(flags)
        .arg(&source)
        .arg("-o")
        .arg(&draft)
        .output()
        .unwrap_or_else(|error| panic!("cannot run {compiler} (Debian: libopenmpi-dev): {error}"));
    assert!(
        output.status.success(),
        "{compiler} failed on {}:\n{}",
        source.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    fs::rename(draft, &program).unwrap();
    compiled.insert(name.into());
    program
}

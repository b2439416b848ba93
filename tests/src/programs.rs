//! Compiles the C programs in `programs/`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FlockOperation, flock};

use crate::{machine, open_mpi, stage};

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

/// Compiles `programs/NAME.c` as a shared library.
pub fn mpi_library(name: &str) -> PathBuf {
    let library = format!("lib{}", name.replace('/', "-"));
    compile("mpicc", &["-shared", "-fPIC"], name, &library)
}

/// Compiles `programs/NAME.c`, which includes Open MPI's devel headers.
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

/// Compiles `programs/shmem/NAME.c` as a shared library, with the macro `role` defined.
pub fn shmem_library(name: &str, role: &str) -> PathBuf {
    let flags = ["-shared", "-fPIC", &format!("-D{role}")];
    let library = format!("libshmem-{name}-{role}");
    compile("oshcc", &flags, &format!("shmem/{name}"), &library)
}

/// Compiles `programs/shmem/NAME.c` with `$(rucx env --link)`, as docs/openshmem.md says.
pub fn shmem_by_recipe(name: &str) -> PathBuf {
    let flags = machine::output_of(Command::new(stage::rucx()).args(["env", "--link"]));
    let flags: Vec<_> = flags.split_whitespace().collect();
    compile("oshcc", &flags, &format!("shmem/{name}"), name)
}

/// Whether the program was made from `source`, after the last change to any file that the compiler
/// has listed for it, and to the flags in this one.
fn is_fresh(program: &Path, source: &Path, listing: &Path) -> bool {
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let listing = fs::read_to_string(listing).unwrap_or_default();
    let words = listing.split_whitespace().skip(1);
    let mut inputs: Vec<PathBuf> = words.filter(|&word| word != "\\").map(Into::into).collect();
    inputs.push(stage::workspace().join(file!()));
    let is_older =
        |input: &PathBuf| changed(input).is_some_and(|time| Some(time) < changed(program));
    inputs[0] == source && inputs.iter().all(is_older)
}

/// Each installation of Open MPI has a directory of programs, which all test binaries share.
fn compile(compiler: &str, flags: &[&str], source: &str, name: &str) -> PathBuf {
    let directory = stage::workspace().join("target/programs");
    let directory = directory.join(open_mpi::identity());
    fs::create_dir_all(&directory).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("programs/{source}.c"));
    let program = directory.join(name);
    let [lock, dependencies, draft] = ["lock", "d", "new"].map(|end| program.with_extension(end));

    let lock = File::create(lock).unwrap();
    flock(&lock, FlockOperation::LockExclusive).unwrap();
    if is_fresh(&program, &source, &dependencies) {
        return program;
    }
    let output = open_mpi::compiler(compiler)
        .args(FLAGS)
        .args(flags)
        .args(["-MMD", "-MF"])
        .args([&dependencies, &source])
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
    // A job may be starting the program, and must not find it half written.
    fs::rename(draft, &program).unwrap();
    program
}

//! Compiles the shim for the Open MPI whose `mpicc` is on PATH: the files of `shim/`, and those of
//! its series.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio, exit};

fn stop(reason: &str) -> ! {
    eprintln!("error: {reason}");
    exit(1)
}

fn ask_mpicc(question: &str) -> String {
    let output = match Command::new("mpicc")
        .arg(format!("--showme:{question}"))
        .output()
    {
        Ok(output) if output.status.success() => output,
        Ok(_) => stop("the mpicc on PATH is not Open MPI's"),
        Err(cause) => stop(&format!(
            "cannot run mpicc (Debian: libopenmpi-dev): {cause}"
        )),
    };
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// The script has said why if it fails.
fn header_directories() -> Vec<PathBuf> {
    let output = Command::new("../scripts/ompi-headers")
        .stderr(Stdio::inherit())
        .output();
    match output {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout)
            .lines()
            .map(PathBuf::from)
            .collect(),
        Ok(_) => exit(1),
        Err(cause) => stop(&format!("cannot run scripts/ompi-headers: {cause}")),
    }
}

/// Runs the program that prints the places of fields, for `src/fields.rs` to include.
fn generate_fields(build: &cc::Build, source: &Path) {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let program = out.join("offsets");
    let mut compiler = build.get_compiler().to_command();
    let compiled = compiler.arg(source).arg("-o").arg(&program).status();
    let printed = compiled.ok().filter(|status| status.success());
    let printed = printed.and_then(|_| Command::new(&program).output().ok());
    match printed.filter(|output| output.status.success()) {
        Some(output) => {
            std::fs::write(out.join("fields.rs"), output.stdout).expect("OUT_DIR is writable")
        }
        None => stop("this Open MPI's headers do not have the fields that rucx expects"),
    }
}

/// Names the library by its full version, since the linker may first look where another Open MPI is.
fn link(library: &str, directories: &str) {
    let name = format!("lib{library}.so");
    let file = (directories.split_whitespace())
        .find_map(|directory| Path::new(directory).join(&name).canonicalize().ok());
    match file
        .as_deref()
        .and_then(|file| file.parent().zip(file.file_name()))
    {
        Some((directory, name)) => {
            println!("cargo::rustc-link-search=native={}", directory.display());
            println!("cargo::rustc-link-lib=dylib:+verbatim={}", name.display());
        }
        None => println!("cargo::rustc-link-lib=dylib={library}"),
    }
}

fn main() {
    println!("cargo::rerun-if-changed=shim");
    // `scripts/cargo` sets it, so that another Open MPI on PATH gets a build of its own.
    println!("cargo::rerun-if-env-changed=OPEN_MPI_ON_PATH");
    println!("cargo::rerun-if-env-changed=OMPI_SOURCE");
    let banner = ask_mpicc("version");
    let version = banner
        .split_whitespace()
        .skip_while(|word| *word != "MPI")
        .nth(1);
    let version = version.unwrap_or_else(|| stop(&format!("mpicc names no version: {banner}")));
    let series = version.split('.').take(2).collect::<Vec<_>>().join(".");
    let shim = Path::new("shim").join(&series);
    let includes = header_directories();
    for configuration in includes
        .iter()
        .map(|directory| directory.join("opal_config.h"))
        .filter(|path| path.exists())
    {
        println!("cargo::rerun-if-changed={}", configuration.display());
    }

    let mut build = cc::Build::new();
    build
        .std("gnu11")
        .includes([Path::new("shim"), &shim])
        .flag("-fvisibility=hidden")
        .flag("-fno-plt");
    // Open MPI's inline functions use a 16-byte compare-and-swap.
    build.flag_if_supported("-mcx16");
    for directory in includes {
        build.flag("-isystem").flag(directory);
    }
    // The OpenSHMEM headers name two others by their places in Open MPI's source tree.
    build.include("shim/forward");
    let offsets = Path::new("shim/offsets.c");
    generate_fields(&build, offsets);
    let entries = [Path::new("shim"), &shim]
        .into_iter()
        .flat_map(|directory| directory.read_dir().expect("the series has a shim"));
    let mut sources: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    sources.retain(|source| {
        source.extension().is_some_and(|suffix| suffix == "c") && source != offsets
    });
    sources.sort();
    build.files(sources).compile("rucx_shim");

    // A program may have opened libmpi privately, so the component names what it needs.
    let directories = ask_mpicc("libdirs");
    for library in ["mpi", "open-pal"]
        .into_iter()
        .chain((series != "4.1").then_some("pmix"))
    {
        link(library, &directories);
    }
}

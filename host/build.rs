//! Compiles the shim for the Open MPI whose `mpicc` is on PATH.

use std::path::{Path, PathBuf};
use std::process::{Command, exit};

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

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let banner = ask_mpicc("version");
    let version = banner
        .split_whitespace()
        .skip_while(|word| *word != "MPI")
        .nth(1);
    let version = version.unwrap_or_else(|| stop(&format!("mpicc names no version: {banner}")));
    let series = version.split('.').take(2).collect::<Vec<_>>().join(".");
    let shim = Path::new("shim").join(series);
    let Ok(sources) = shim.read_dir() else {
        stop(&format!(
            "rucx supports Open MPI 4.1, and the one on PATH is {version}"
        ));
    };

    let includes = ask_mpicc("incdirs");
    let includes: Vec<_> = includes.split_whitespace().map(Path::new).collect();
    let has = |header| {
        includes
            .iter()
            .map(|dir| dir.join(header))
            .find(|path| path.exists())
    };
    if has("ompi/mca/pml/pml.h").is_none() {
        stop("this Open MPI has no devel headers: it must be configured --with-devel-headers");
    }
    if has("oshmem/mca/spml/spml.h").is_none() {
        stop("this Open MPI has no OpenSHMEM headers: it must be configured --enable-oshmem");
    }
    if let Some(configuration) = has("opal_config.h") {
        println!("cargo::rerun-if-changed={}", configuration.display());
    }

    let mut build = cc::Build::new();
    build
        .std("gnu11")
        .include("shim")
        .flag("-fvisibility=hidden")
        .flag("-fno-plt");
    // Open MPI's inline functions use a 16-byte compare-and-swap.
    build.flag_if_supported("-mcx16");
    for directory in includes {
        build.flag("-isystem").flag(directory);
        build.flag("-isystem").flag(directory.join("openshmem"));
    }
    // The OpenSHMEM headers name two others by their places in Open MPI's source tree.
    build.include("shim/forward");
    let offsets = shim.join("offsets.c");
    generate_fields(&build, &offsets);
    let sources = sources.flatten().map(|entry| entry.path());
    let mut sources: Vec<_> = sources.filter(|source| *source != offsets).collect();
    sources.sort();
    build.files(sources).compile("rucx_shim");

    for directory in ask_mpicc("libdirs").split_whitespace() {
        println!("cargo::rustc-link-search=native={directory}");
    }
    // A program may have opened libmpi privately, so the component names what it needs.
    for library in ["mpi", "open-pal"] {
        println!("cargo::rustc-link-lib=dylib={library}");
    }
}

//! Compiles the shim for the Open MPI whose `mpicc` is on PATH, and generates what `src/sys` includes.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio, exit};

use bindgen::callbacks::{
    DeriveInfo, EnumVariantValue, FieldInfo, ItemInfo, ItemKind, ParseCallbacks,
};
use bindgen::{FieldVisibilityKind, Formatter, MacroTypeVariation};
use heck::ToUpperCamelCase;

fn stop(reason: &str) -> ! {
    eprintln!("error: {reason}");
    exit(1)
}

/// What the command prints. It has said why if it fails.
fn output_of(command: &mut Command) -> String {
    match command.stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => String::from_utf8_lossy(&output.stdout).into(),
        Ok(_) => exit(1),
        Err(cause) => stop(&format!("cannot run {command:?}: {cause}")),
    }
}

/// Gives the types and constants of the shim's headers names in Rust's style.
#[derive(Debug)]
struct Names;

impl ParseCallbacks for Names {
    fn item_name(&self, item: ItemInfo) -> Option<String> {
        match item.kind {
            ItemKind::Type => Some(item.name.strip_prefix("rucx_")?.to_upper_camel_case()),
            _ => Some(item.name.strip_prefix("RUCX_")?.to_owned()),
        }
    }

    fn enum_variant_name(
        &self,
        _: Option<&str>,
        name: &str,
        _: EnumVariantValue,
    ) -> Option<String> {
        Some(name.strip_prefix("RUCX_")?.to_upper_camel_case())
    }

    fn add_derives(&self, info: &DeriveInfo) -> Vec<String> {
        let traits: &[&str] = match info.name {
            "Mode" => &["PartialEq", "Eq"],
            "shmem_team_config_t" => &["Default"],
            _ => &[],
        };
        traits.iter().map(|&name| name.to_owned()).collect()
    }

    /// Its safe methods follow its pointers.
    fn field_visibility(&self, field: FieldInfo) -> Option<FieldVisibilityKind> {
        (field.type_name == "ActiveSet").then_some(FieldVisibilityKind::PublicCrate)
    }
}

/// The Rust form of all that the headers in `shim/rucx` declare.
fn declarations(flags: &[&str]) -> String {
    let headers = Path::new("shim/rucx")
        .read_dir()
        .expect("the shim has headers");
    let mut headers: Vec<_> = (headers.flatten())
        .map(|entry| entry.path().display().to_string())
        .collect();
    headers.sort();
    let generated = bindgen::builder()
        .headers(headers)
        .clang_args(flags)
        .allowlist_file(".*shim/rucx/.*")
        .blocklist_type("rucx_(byte|comm|datatype|op|processes|request|win|team_handle)")
        .new_type_alias("Mode")
        .rustified_enum("rucx_.*")
        .default_macro_constant_type(MacroTypeVariation::Signed)
        .parse_callbacks(Box::new(Names))
        .formatter(Formatter::Prettyplease)
        .generate()
        .unwrap_or_else(|cause| stop(&format!("cannot read the shim's headers: {cause}")));
    // bindgen allows for null in every pointer to a function, but no slot of the shim may be empty.
    (generated.to_string()).replace("::std::option::Option<", "Filled<")
}

/// What `shim/offsets.c` prints.
fn fields(build: &cc::Build, out: &Path) -> String {
    let (mut compiler, program) = (build.get_compiler().to_command(), out.join("offsets"));
    let compiled = compiler
        .arg("shim/offsets.c")
        .arg("-o")
        .arg(&program)
        .status();
    if !compiled.is_ok_and(|status| status.success()) {
        stop("this Open MPI's headers do not have the fields that rucx expects");
    }
    output_of(&mut Command::new(program))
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
    println!("cargo::rerun-if-changed=../scripts/shim-arguments");
    // `scripts/cargo` sets it, so that another Open MPI on PATH gets a build of its own.
    println!("cargo::rerun-if-env-changed=OPEN_MPI_ON_PATH");
    println!("cargo::rerun-if-env-changed=OMPI_SOURCE");
    let arguments = output_of(&mut Command::new("../scripts/shim-arguments"));
    let (options, sources): (Vec<_>, Vec<_>) =
        arguments.lines().partition(|it| it.starts_with('-'));
    let (libraries, flags): (Vec<_>, Vec<_>) =
        options.into_iter().partition(|it| it.starts_with("-l"));
    for directory in flags
        .iter()
        .filter_map(|flag| flag.strip_prefix("-isystem"))
    {
        let configuration = Path::new(directory).join("opal_config.h");
        if configuration.exists() {
            println!("cargo::rerun-if-changed={}", configuration.display());
        }
    }

    let mut build = cc::Build::new();
    build
        .flags(&flags)
        .flag("-fvisibility=hidden")
        .flag("-fno-plt");
    // Open MPI's inline functions use a 16-byte compare-and-swap.
    build.flag_if_supported("-mcx16");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let write = |name, text| std::fs::write(out.join(name), text).expect("OUT_DIR is writable");
    write("fields.rs", fields(&build, &out));
    write("shim.rs", declarations(&flags));
    build.files(sources).compile("rucx_shim");

    // A program may have opened libmpi privately, so the component names what it needs.
    let directories = output_of(Command::new("mpicc").arg("--showme:libdirs"));
    for library in libraries {
        link(&library["-l".len()..], &directories);
    }
}

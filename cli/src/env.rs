//! `rucx env`.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, OpenMpi};
use crate::{install, output, preload, search_path};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eval \"$(rucx env)\"
  mpirun --mca pml rucx -n 4 ./app

  eval \"$(rucx env --preload)\"
  oshrun --mca spml rucx --mca pml rucx -x LD_PRELOAD -n 4 ./shmem_app

  oshcc app.c $(rucx env --link)

Without --preload, jobs that do not ask for rucx run as before. With it, every program of the shell
loads the library, and every OpenSHMEM job uses it. If rucx's path holds a space, the library is found
through LD_LIBRARY_PATH, so other hosts need `-x LD_LIBRARY_PATH` too.")]
pub struct Options {
    /// Also preload the library that defines shmem_signal_wait_until and shmem_team_ptr, for programs
    /// that declare them weak
    #[arg(long)]
    preload: bool,

    /// Print instead the flags with which oshcc finds shmem_signal_wait_until and shmem_team_ptr
    #[arg(long, conflicts_with = "preload")]
    link: bool,
}

pub fn run(options: &Options) -> Result<(), Error> {
    match options.link {
        true => print_link_flags(),
        false => print_exports(options.preload),
    }
}

fn print_exports(with_preload: bool) -> Result<(), Error> {
    let ompi = OpenMpi::of(if with_preload { OSHRUN } else { MPIRUN })?;
    let ours = install::components(ompi.series)?;
    let configured = ompi.configured(COMPONENT_PATH)?.unwrap_or_default();
    let path = search_path::including(&ours, &configured)?;
    let mut script = export(&open_mpi::variable(COMPONENT_PATH), &path);
    if let Some((name, value)) = search_path::for_pmix(ompi.series) {
        script.extend(export(name, value.as_ref()));
    }
    if with_preload {
        for addition in preload::additions(&ours)? {
            let value = addition.after(env::var_os(addition.variable).as_deref());
            script.extend(export(addition.variable, &value));
        }
    }
    output::print(script)
}

/// For `oshcc app.c $(rucx env --link)`.
fn print_link_flags() -> Result<(), Error> {
    let ours = install::components(OpenMpi::of(OSHRUN)?.series)?;
    // The shell splits the line at white space, and the compiler `-Wl` at commas.
    let splits = |c: char| c.is_whitespace() || c == ',';
    let Some(path) = ours.to_str().filter(|path| !path.contains(splits)) else {
        return Err(Error::CannotLink(ours));
    };
    output::print(format!(
        "-I{path}/include -L{path} -Wl,-rpath,{path} -Wl,--push-state,--no-as-needed,-lrucx_preload,--pop-state\n"
    ))
}

fn export(name: &str, value: &OsStr) -> Vec<u8> {
    // Between single quotes, a POSIX shell gives a meaning to no character but the quote.
    let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
    let quoted = pieces.join(&br"'\''"[..]);
    [b"export ", name.as_bytes(), b"='", &quoted, b"'\n"].concat()
}

//! `rucx env`.

mod module;
mod shell;
mod undo;

use std::env;

use self::shell::{Change, Shell};
use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OPAL_COMPONENT_PATH, OSHRUN, OpenMpi};
use crate::{install, output, preload, search_path};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eval \"$(rucx env)\"
  mpirun --mca pml rucx -n 4 ./app

  eval \"$(rucx env --preload)\"
  oshrun --mca spml rucx --mca pml rucx -x LD_PRELOAD -n 4 ./shmem_app

  oshcc app.c $(rucx env --link)

  eval \"`rucx env --shell csh`\"
  rucx env --shell fish | source
  rucx env --module >modulefiles/rucx

Without --preload, jobs that do not ask for rucx run as before. With it, every program of the shell
loads the library, and every OpenSHMEM job uses it. If rucx's path holds a space, the library is found
through LD_LIBRARY_PATH, so other hosts need `-x LD_LIBRARY_PATH` too.")]
pub struct Options {
    /// Also preload the library that defines shmem_signal_wait_until and shmem_team_ptr, for programs
    /// that declare them weak
    #[arg(long)]
    preload: bool,

    /// Print instead the flags with which oshcc finds shmem_signal_wait_until and shmem_team_ptr
    #[arg(long, conflicts_with_all = ["preload", "shell", "unset", "module"])]
    link: bool,

    /// The kind of shell that will run the commands
    #[arg(long, default_value = "sh")]
    shell: Shell,

    /// Print the commands that take rucx out of this shell again, preloading included
    #[arg(long, conflicts_with = "preload")]
    unset: bool,

    /// Print instead a module file, for Environment Modules and Lmod
    #[arg(long, conflicts_with_all = ["shell", "unset"])]
    module: bool,
}

pub fn run(options: &Options) -> Result<(), Error> {
    if options.link {
        return print_link_flags();
    }
    if options.unset {
        return output::print(options.shell.script(&undo::changes()?)?);
    }
    let ompi = OpenMpi::of(if options.preload { OSHRUN } else { MPIRUN })?;
    let ours = install::components(ompi.series)?;
    let additions = match options.preload {
        true => preload::additions(&ours)?,
        false => Vec::new(),
    };
    if options.module {
        return output::print(module::file(&ompi, &ours, &additions)?);
    }

    let configured = ompi.configured(COMPONENT_PATH)?.unwrap_or_default();
    let mut changes = vec![Change {
        variable: open_mpi::variable(OPAL_COMPONENT_PATH),
        value: Some(search_path::including(&ours, &configured)?),
    }];
    changes.extend(additions.iter().map(|addition| Change {
        variable: addition.variable.into(),
        value: Some(addition.after(env::var_os(addition.variable).as_deref())),
    }));
    output::print(options.shell.script(&changes)?)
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

//! `rucx env`.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;
use crate::open_mpi::{self, COMPONENT_PATH, MPIRUN, OSHRUN, OpenMpi};
use crate::{install, output, preload, search_path};

pub fn print_exports(with_preload: bool) -> Result<(), Error> {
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
pub fn print_link_flags() -> Result<(), Error> {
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

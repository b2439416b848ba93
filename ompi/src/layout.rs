//! Whether the Open MPI that loaded this library is laid out like the one it was compiled for.

use crate::sys;

const ADVICE: &str = "build and install rucx again with this Open MPI's mpicc on PATH";

/// Compares the release series and the sizes of the structs that the shim uses. It touches none
/// of those structs, so it is safe with any release. The error is a message for the user.
pub fn check_sizes() -> Result<(), String> {
    // SAFETY: MPI gives its version at any time.
    let release = unsafe { sys::rucx_releases() };
    // SAFETY: the banner ends with a zero.
    let banner = unsafe { sys::string(release.loaded_banner.as_ptr()) }.unwrap_or_default();
    let loaded = banner.split(',').next().unwrap_or_default();
    let (major, minor) = (release.compiled_major, release.compiled_minor);
    if !loaded.starts_with(&format!("Open MPI v{major}.{minor}.")) {
        return Err(format!(
            "built for Open MPI {major}.{minor}, but loaded by {loaded}: {ADVICE}"
        ));
    }
    // SAFETY: any index will do, and a name is null or a literal.
    let classes = (0..).map_while(|index| unsafe {
        let class = sys::rucx_class_at(index);
        Some((sys::string(class.name)?, class.loaded, class.compiled))
    });
    let differences: Vec<_> = (classes.filter(|(_, loaded, compiled)| loaded != compiled))
        .map(|(name, loaded, compiled)| format!("{name} has {loaded} bytes, not {compiled}"))
        .collect();
    if differences.is_empty() {
        return Ok(());
    }
    Err(format!(
        "this Open MPI's struct layout differs ({}): {ADVICE}",
        differences.join("; ")
    ))
}

/// Reads known values back from Open MPI's structs. The error is a message for the user.
///
/// # Safety
/// Open MPI must have set up its predefined objects, and not yet added a communicator to the PML.
pub unsafe fn check_fields() -> Result<(), String> {
    // SAFETY: the objects exist, as the caller promises, and the result is null or a literal.
    match unsafe { sys::string(sys::rucx_misread_struct()) } {
        Some(name) => Err(format!(
            "this Open MPI's struct layout differs (in {name}): {ADVICE}"
        )),
        None => Ok(()),
    }
}

//! The library that Open MPI loads. It exports the component structs, and a few OpenSHMEM routines.

mod coll;
mod pml;
mod shmem;

/// Open MPI reads a struct right after it loads the library, so the loader fills them in.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let version = [
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ];
    let version = version.map(|part| part.parse().unwrap_or(0));
    // SAFETY: the library is being loaded.
    unsafe {
        pml::fill(version);
        coll::fill(version);
        shmem::fill(version);
    }
}

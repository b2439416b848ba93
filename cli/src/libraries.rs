//! The shared libraries that a program needs, read from the files: nothing of the program is run.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::read::{ReadCache, ReadRef, StringTable};

/// The names of the libraries that the loader would want for `program`, at any depth. A file that
/// is missing, unreadable or not 64-bit ELF needs none.
pub fn needed_by(program: &Path, library_path: &[PathBuf]) -> HashSet<OsString> {
    let system = LazyCell::new(system_libraries);
    let mut names = HashSet::new();
    // The loader resolves the program's symlinks for `$ORIGIN`, but not a library's.
    let program = fs::canonicalize(program).ok();
    let mut pending = Vec::from_iter(program.and_then(|program| Needs::read(&program, &[])));
    while let Some(needs) = pending.pop() {
        for name in &needs.libraries {
            if !names.insert(name.clone()) {
                continue;
            }
            let read = |file: &PathBuf| Needs::read(file, &needs.rpath);
            let rpath = needs.rpath.iter().filter(|_| needs.runpath.is_empty());
            let mut directories = rpath.chain(library_path).chain(&needs.runpath);
            pending.extend(if name.as_bytes().contains(&b'/') {
                read(&name.into())
            } else {
                directories
                    .find_map(|directory| read(&directory.join(name)))
                    .or_else(|| system.get(name)?.iter().find_map(read))
            });
        }
    }
    names
}

/// What one file's dynamic segment asks of the loader.
struct Needs {
    libraries: Vec<OsString>,
    /// The file's own, then those of the files that led to it.
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

impl Needs {
    fn read(path: &Path, inherited_rpath: &[PathBuf]) -> Option<Self> {
        // Opening a FIFO would block.
        if !path.is_file() {
            return None;
        }
        let file = &ReadCache::new(File::open(path).ok()?);
        let header = FileHeader64::<Endianness>::parse(file).ok()?;
        let endian = header.endian().ok()?;
        // Segments and not sections, which a program can run without.
        let segments = header.program_headers(endian, file).ok()?;
        let entries = segments
            .iter()
            .find_map(|segment| segment.dynamic(endian, file).ok()?)?;
        let entries = entries
            .iter()
            .take_while(|entry| entry.tag(endian) != elf::DT_NULL);
        let tagged = |tag| {
            entries
                .clone()
                .filter(move |entry| entry.tag(endian) == tag)
        };

        let address = tagged(elf::DT_STRTAB).next()?.val(endian);
        let loaded = |segment: &&elf::ProgramHeader64<_>| segment.p_type(endian) == elf::PT_LOAD;
        let table_offset = segments.iter().filter(loaded).find_map(|segment| {
            let (start, size) = segment.file_range(endian);
            let offset = address.checked_sub(segment.p_vaddr(endian))?;
            start.checked_add(offset).filter(|_| offset < size)
        })?;
        let size = tagged(elf::DT_STRSZ).next()?.val(endian);
        let table: StringTable =
            StringTable::new(file.read_bytes_at(table_offset, size).ok()?, 0, size);
        let strings = |tag| tagged(tag).filter_map(|entry| entry.string(endian, table).ok());

        let origin = path.parent()?;
        let directories = |tag| {
            strings(tag)
                .flat_map(|list| env::split_paths(OsStr::from_bytes(list)))
                .map(|directory| with_origin(&directory, origin))
        };
        Some(Self {
            libraries: strings(elf::DT_NEEDED)
                .map(|name| OsStr::from_bytes(name).to_owned())
                .collect(),
            rpath: directories(elf::DT_RPATH)
                .chain(inherited_rpath.iter().cloned())
                .collect(),
            runpath: directories(elf::DT_RUNPATH).collect(),
        })
    }
}

fn with_origin(directory: &Path, origin: &Path) -> PathBuf {
    ["$ORIGIN", "${ORIGIN}"]
        .iter()
        .find_map(|token| directory.strip_prefix(token).ok())
        .map_or_else(|| directory.to_owned(), |rest| origin.join(rest))
}

/// The files that the loader's cache lists under each name, in its order of preference.
fn system_libraries() -> HashMap<OsString, Vec<PathBuf>> {
    let listing = ["/sbin/ldconfig", "ldconfig"]
        .iter()
        .find_map(|ldconfig| Command::new(ldconfig).arg("-p").output().ok())
        .map_or_else(Vec::new, |output| output.stdout);
    let mut libraries = HashMap::<_, Vec<_>>::new();
    // A line reads `libm.so.6 (libc6,x86-64) => /lib/libm.so.6`.
    for line in String::from_utf8_lossy(&listing).lines() {
        if let Some((name, rest)) = line.trim_start().split_once(" (")
            && let Some((_, file)) = rest.split_once(" => ")
        {
            libraries.entry(name.into()).or_default().push(file.into());
        }
    }
    libraries
}

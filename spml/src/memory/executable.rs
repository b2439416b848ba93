//! What the executable says about its static data.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::ReadCache;
use object::read::elf::{FileHeader, Sym};

use super::pages::{overlap, whole_pages};

/// A file's program headers, and where it is loaded.
pub(super) type Loaded = (&'static [libc::Elf64_Phdr], usize);

/// The first loaded file that is `wanted`.
///
/// # Safety
/// That must be one that is never unloaded, and `wanted` must keep no other's headers.
pub(super) unsafe fn find_loaded(wanted: &dyn Fn(Loaded) -> bool) -> Option<Loaded> {
    type Search<'a> = (&'a dyn Fn(Loaded) -> bool, Option<Loaded>);
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes an object with its headers, and the search from below.
        let ((wanted, found), object) = unsafe { (&mut *search.cast::<Search>(), &*object) };
        // SAFETY: the headers last as long as the object, and those of no other are kept.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        *found = Some((headers, object.dlpi_addr as usize)).filter(|&loaded| wanted(loaded));
        found.is_some().into()
    }
    let mut search: Search = (wanted, None);
    // SAFETY: the callback expects a value of that type.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

fn executable() -> Loaded {
    // SAFETY: the first file is the executable.
    static FIRST: LazyLock<Option<Loaded>> = LazyLock::new(|| unsafe { find_loaded(&|_| true) });
    FIRST.unwrap_or_default()
}

/// What the headers that are `wanted` describe, each from the start of its first page.
fn ranges(wanted: impl Fn(&libc::Elf64_Phdr) -> bool) -> impl Iterator<Item = Range<usize>> {
    let ((headers, base), page) = (executable(), rustix::param::page_size());
    let headers = headers.iter().filter(move |header| wanted(header));
    headers.map(move |header| {
        let start = base + header.p_vaddr as usize;
        start / page * page..start + header.p_memsz as usize
    })
}

/// The executable's writable data. Each range starts on a page.
pub fn static_data() -> Vec<Range<usize>> {
    let page = rustix::param::page_size();
    let mut found: Vec<Range<usize>> = Vec::new();
    for mut range in
        ranges(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0)
    {
        // The loader has made the whole pages of this part read-only.
        if let Some(fixed) = ranges(|header| header.p_type == libc::PT_GNU_RELRO)
            .find(|fixed| fixed.contains(&range.start))
        {
            range.start = fixed.end / page * page;
        }
        match found.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end.next_multiple_of(page) >= range.start => last.end = range.end,
            _ => found.push(range),
        }
    }
    found
}

/// The file of this process, unless that is a loader which was given the program to run.
fn file() -> Option<File> {
    let (file, loaded) = (File::open("/proc/self/exe").ok()?, executable().0);
    let cache = ReadCache::new(&file);
    let header = FileHeader64::<NativeEndian>::parse(&cache).ok()?;
    let stored = header.program_headers(NativeEndian, &cache).ok()?;
    let stored = (stored.iter()).map(|header| header.p_memsz.get(NativeEndian));
    let is_same = stored.eq(loaded.iter().map(|header| header.p_memsz));
    drop(cache);
    is_same.then_some(file)
}

/// Whether the executable itself calls a routine after which it may be too late to share static data:
/// one that gives a pointer to another PE's memory, or one that starts OpenMP's threads.
pub fn needs_early_share() -> bool {
    let is_such = |name: &[u8]| {
        matches!(
            name,
            b"shmem_ptr" | b"shmem_ptr_" | b"shmem_team_ptr" | b"__kmpc_fork_call"
        ) || name.starts_with(b"GOMP_parallel")
    };
    let search = || {
        let file = &ReadCache::new(file()?);
        let header = FileHeader64::<NativeEndian>::parse(file).ok()?;
        let sections = header.sections(NativeEndian, file).ok()?;
        let symbols = sections.symbols(NativeEndian, file, elf::SHT_DYNSYM).ok()?;
        let mut imports = (symbols.iter())
            .filter(|symbol| symbol.is_undefined(NativeEndian))
            .filter_map(|symbol| symbols.symbol_name(NativeEndian, symbol).ok());
        Some(imports.any(is_such))
    };
    search() == Some(true)
}

/// In ascending order. Those that overlap are joined.
fn variables() -> Option<Vec<Range<usize>>> {
    let (file, base) = (&ReadCache::new(file()?), executable().1);
    let header = FileHeader64::<NativeEndian>::parse(file).ok()?;
    let sections = header.sections(NativeEndian, file).ok()?;
    let symbols = sections.symbols(NativeEndian, file, elf::SHT_SYMTAB).ok()?;
    let mut variables: Vec<_> = (symbols.iter())
        .filter(|symbol| symbol.st_type() == elf::STT_OBJECT)
        .map(|symbol| {
            let start = base.wrapping_add(symbol.st_value(NativeEndian) as usize);
            start..start.saturating_add(symbol.st_size(NativeEndian) as usize)
        })
        .collect();
    variables.sort_unstable_by_key(|variable| variable.start);
    variables.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    Some(variables)
}

/// What a pointer to `address` in `segment` can reach: its variable, or for want of symbols everything.
pub fn variable_at(address: usize, segment: &Range<usize>) -> Range<usize> {
    static VARIABLES: LazyLock<Vec<Range<usize>>> =
        LazyLock::new(|| variables().unwrap_or_default());
    let next = VARIABLES.get(VARIABLES.partition_point(|variable| variable.end <= address));
    (next.filter(|variable| variable.contains(&address)))
        .and_then(|variable| overlap(variable, segment))
        .unwrap_or(segment.clone())
}

/// Calls `restore` for each part of `pages` that the kernel would read anew from the executable, with a
/// function that reads those bytes.
pub fn each_initialized_part(
    pages: &Range<usize>,
    mut restore: impl FnMut(Range<usize>, &dyn Fn(&mut [u8])),
) {
    let (headers, base) = executable();
    for header in (headers.iter()).filter(|header| header.p_type == libc::PT_LOAD) {
        let start = base + header.p_vaddr as usize;
        let stored = whole_pages(&(start..start + header.p_filesz as usize));
        if let Some(part) = overlap(&stored, pages).filter(|_| header.p_filesz > 0)
            && let Some(file) = file()
        {
            let offset = (header.p_offset as usize + part.start - start) as u64;
            // The last page may reach past the file's end, and then keeps its zeros there.
            restore(part, &|into| _ = file.read_exact_at(into, offset));
        }
    }
}

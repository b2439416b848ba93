//! The places of a program's calls in words: function, source file and line.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fmt, fs};

use addr2line::Loader;
use rucx_record::{Place, Site};
use serde::Serialize;

/// `text` with escapes in place of the characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        // These break the line, or turn its direction.
        let is_layout = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character.is_control() || is_layout {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// What is known of a [`Place`]. It is displayed with the files' directories left out, and [`printable`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub function: Option<String>,
    /// The source file or script.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The executable or library.
    pub object: Option<String>,
    pub address: Option<u64>,
}

impl Location {
    fn is_known(&self) -> bool {
        self.function.is_some() || self.line.is_some()
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", base_name(file)),
            _ => format!(
                "{}+{:#x}",
                base_name(self.object.as_deref().unwrap_or_default()),
                self.address.unwrap_or_default()
            ),
        };
        f.pad(&printable(&match &self.function {
            Some(function) => format!("{function} ({place})"),
            None => place,
        }))
    }
}

/// A C++ function's parameters can fill a screen, and the line number tells overloads apart.
fn without_parameters(name: &str) -> &str {
    let Some(call) = name.trim_end_matches(" const").strip_suffix(')') else {
        return name;
    };
    let mut depth = 1;
    let opening = call.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    opening.map_or(name, |at| &call[..at])
}

/// The name of a template's instance starts with its return type, and its arguments can fill a screen too.
fn without_types(name: &str) -> String {
    let (mut plain, mut angles, mut brackets) = (String::new(), 0, 0);
    for (at, character) in name.char_indices() {
        let starts_name = plain.is_empty() || plain.ends_with("::");
        let operator = name[at..].strip_prefix("operator");
        let is_operator = operator.is_some_and(|rest| {
            !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')
        });
        match character {
            // What follows `operator` is no bracket, and Rust's `<Grid as Drop>::drop` has no arguments.
            _ if angles == 0 && starts_name && (is_operator || character == '<') => {
                return plain + &name[at..];
            }
            '<' => angles += 1,
            '>' if angles > 0 => angles -= 1,
            _ if angles > 0 => {}
            // A lambda's name has that of its function, which may be `const`.
            ' ' if brackets == 0 && !name[at..].starts_with(" const::") => plain.clear(),
            _ => {
                brackets += i32::from("({[".contains(character));
                brackets -= i32::from(")}]".contains(character));
                plain.push(character);
            }
        }
    }
    match angles == 0 && !plain.is_empty() {
        true => plain,
        false => name.into(),
    }
}

/// Fills in what the debugging information says, or else the symbol table.
fn look_up(loader: &Loader, address: u64, location: &mut Location) {
    // The first frame is the innermost of the inlined functions: the one that has the call.
    let frames = loader.find_frames(address).ok();
    if let Some(frame) = frames.and_then(|mut frames| frames.next().ok()?) {
        location.function = (frame.function).and_then(|name| Some(name.demangle().ok()?.into()));
        if let Some(source) = frame.location {
            (location.file, location.line) = (source.file.map(String::from), source.line);
        }
    }
    let symbol =
        || Some(addr2line::demangle_auto(loader.find_symbol(address)?.into(), None).into());
    let function = location.function.take().or_else(symbol);
    location.function = function.map(|name| without_types(without_parameters(&name)));
}

/// Reads each executable and library once.
#[derive(Default)]
pub struct Symbols {
    loaders: HashMap<String, Option<Loader>>,
}

impl Symbols {
    /// `None` if the file is gone, or is no longer the one that ran.
    fn loader(&mut self, file: &str, modified: Option<i64>) -> Option<&Loader> {
        let found = fs::metadata(file).ok()?;
        // Opening a pipe would block.
        if !found.is_file() || modified.is_some_and(|time| time != found.mtime()) {
            return None;
        }
        (self.loaders.entry(file.into()))
            .or_insert_with(|| Loader::new(Path::new(file)).ok())
            .as_ref()
    }

    pub fn locate(&mut self, place: &Place) -> Location {
        let mut location = Location::default();
        match place {
            Place::Script { file, line } => {
                (location.file, location.line) = (Some(file.clone()), Some(*line));
            }
            Place::Code {
                file,
                address,
                modified,
            } => {
                (location.object, location.address) = (Some(file.clone()), Some(*address));
                // A damaged report may hold the last address, to which addr2line would add one.
                if let Some(loader) = self.loader(file, *modified).filter(|_| *address < u64::MAX) {
                    look_up(loader, *address, &mut location);
                }
            }
        }
        location
    }

    /// Such as "solve (cg.c:88), through VecNorm (libpetsc.so+0x51f2)", without the routine; `None`
    /// if the site has no place.
    pub fn describe(&mut self, site: &Site) -> Option<String> {
        let [place, through] =
            [&site.place, &site.through].map(|place| Some(self.locate(place.as_ref()?)));
        match (place, through) {
            // The stripped `main` of a program that lies in a library says nothing.
            (Some(place), Some(through)) if !place.is_known() && through.is_known() => {
                Some(through.to_string())
            }
            (Some(place), Some(through)) => Some(format!("{place}, through {through}")),
            (place, through) => Some(place.or(through)?.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use object::{Object, ObjectSymbol};

    use super::*;

    /// The start of `solve`, in a program that is built with `flag`.
    fn built(directory: &Path, flag: &str) -> Place {
        let source = "\nint solve(void) { return 0; }\nint main(void) { return solve(); }\n";
        fs::write(directory.join("cg.c"), source).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args([flag, "cg.c", "-o", "app"]);
        assert!(compiler.current_dir(directory).status().unwrap().success());
        let file = directory.join("app");
        let bytes = fs::read(&file).unwrap();
        let program = object::File::parse(&*bytes).unwrap();
        Place::Code {
            address: program.symbol_by_name("solve").unwrap().address(),
            modified: Some(file.metadata().unwrap().mtime()),
            file: file.to_str().unwrap().into(),
        }
    }

    fn shown(place: &Place) -> String {
        Symbols::default().locate(place).to_string()
    }

    #[test]
    fn debugging_information_gives_the_line_unless_the_file_has_changed() {
        let directory = tempfile::tempdir().unwrap();
        let place = built(directory.path(), "-g");
        assert_eq!(shown(&place), "solve (cg.c:2)");
        let app = directory.path().join("app");
        let file = fs::File::open(&app).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert!(shown(&place).starts_with("app+0x"));
        fs::remove_file(app).unwrap();
        assert!(shown(&place).starts_with("app+0x"));
    }

    #[test]
    fn the_symbol_table_gives_the_function() {
        let directory = tempfile::tempdir().unwrap();
        assert!(shown(&built(directory.path(), "-g0")).starts_with("solve (app+0x"));
    }

    #[test]
    fn the_last_address_is_survived() {
        let place = Place::Code {
            file: "/bin/sh".into(),
            address: u64::MAX,
            modified: None,
        };
        assert_eq!(shown(&place), "sh+0xffffffffffffffff");
    }

    #[test]
    fn a_site_names_the_library_and_cannot_steer_the_terminal() {
        let site = Site {
            routine: "MPI_Recv".into(),
            place: Some(Place::Script {
                file: "/home/a\x1b[2J.py".into(),
                line: 7,
            }),
            through: Some(Place::Code {
                file: "/gone/MPI.so".into(),
                address: 0x10,
                modified: None,
            }),
        };
        let text = Symbols::default().describe(&site).unwrap();
        assert_eq!(text, r"a\u{1b}[2J.py:7, through MPI.so+0x10");
    }

    #[test]
    fn return_types_and_template_arguments_are_left_out() {
        for (name, plain) in [
            (
                "std::pair<int, int> const& a::Grid<b<3> >::swap<2>",
                "a::Grid::swap",
            ),
            (
                "void (anonymous namespace)::sum<int>",
                "(anonymous namespace)::sum",
            ),
            ("bool Grid<int>::operator<", "Grid::operator<"),
            ("Grid<int>::operator new", "Grid::operator new"),
            ("void operators<int>", "operators"),
            (
                "a::f() const::{lambda(int, int)#1}::operator()",
                "a::f() const::{lambda(int, int)#1}::operator()",
            ),
            ("<Grid as Drop>::drop", "<Grid as Drop>::drop"),
            ("odd<", "odd<"),
        ] {
            assert_eq!(without_types(name), plain);
        }
    }

    #[test]
    fn parameters_are_left_out() {
        let name = "(anonymous namespace)::Grid::operator()(void (*)(int)) const";
        let short = "(anonymous namespace)::Grid::operator()";
        assert_eq!([name, "main"].map(without_parameters), [short, "main"]);
    }
}

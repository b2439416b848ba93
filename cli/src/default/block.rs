//! The lines of `rucx default` among the others of a parameter file.
//!
//! They come last, since the last line of a name wins. They end in LF in any file, since Open MPI
//! would take a CR for a part of the value.

use crate::open_mpi::{COMPONENT_PATH, OPAL_COMPONENT_PATH};

const FIRST: &str = "# From `rucx default`, whose --undo removes these lines.";
const LAST: &str = "# End of `rucx default`.";
/// What else the undoing has to know follows the first comment.
const MADE_FILE: &str = " It made this file.";
const ENDED_LINE: &str = " It added the line end above.";

pub const PRIORITY: &str = "pml_rucx_priority";
pub const DEFAULT_SPML: &str = "pml_rucx_default_spml";
const NAMES: [&str; 7] = [
    OPAL_COMPONENT_PATH,
    COMPONENT_PATH,
    PRIORITY,
    DEFAULT_SPML,
    "pml",
    "osc",
    "spml",
];

/// A file's bytes, or `None` if there is no file.
pub type Content = Option<Vec<u8>>;

/// The number of a line that begins or ends the block, without its partner.
#[derive(Debug, PartialEq, Eq)]
pub struct Unpaired(pub usize);

pub fn added(content: &Content, settings: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut text = content.clone().unwrap_or_default();
    let note = match text.last() {
        None if content.is_none() => MADE_FILE,
        None | Some(b'\n') => "",
        Some(_) => {
            text.push(b'\n');
            ENDED_LINE
        }
    };
    text.extend(format!("{FIRST}{note}\n").as_bytes());
    for (name, value) in settings {
        debug_assert!(NAMES.contains(name));
        text.extend([name.as_bytes(), b" = ", value, b"\n"].concat());
    }
    text.extend(format!("{LAST}\n").as_bytes());
    text
}

/// Lines that the user has put among ours stay.
pub fn removed(content: &Content) -> Result<Content, Unpaired> {
    let Some(text) = content else {
        return Ok(None);
    };
    let mut kept = Vec::new();
    // The first comment's line number, while inside the block.
    let mut open = None;
    // The last block's note, and how much had been kept before it.
    let mut noted = (&b""[..], 0);
    for (index, line) in text.split_inclusive(|&byte| byte == b'\n').enumerate() {
        // An editor may since have saved the file with a byte order mark, or with CRs.
        let bare = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii();
        if let Some(note) = bare.strip_prefix(FIRST.as_bytes()) {
            if let Some(earlier) = open.replace(index + 1) {
                return Err(Unpaired(earlier));
            }
            noted = (note, kept.len());
        } else if bare == LAST.as_bytes() {
            open.take().ok_or(Unpaired(index + 1))?;
        } else if open.is_none() || !is_ours(bare) {
            kept.extend(line);
        }
    }
    if let Some(first) = open {
        return Err(Unpaired(first));
    }
    let (note, kept_before) = noted;
    if note == ENDED_LINE.as_bytes() && kept.len() == kept_before {
        kept.pop();
    }
    Ok((note != MADE_FILE.as_bytes() || !kept.is_empty()).then_some(kept))
}

fn is_ours(line: &[u8]) -> bool {
    let name = line.split(|&byte| byte == b'=').next().unwrap_or_default();
    NAMES
        .iter()
        .any(|ours| ours.as_bytes() == name.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_block(text: Option<&str>) -> String {
        let settings = [(PRIORITY, b"60".to_vec()), ("pml", Vec::new())];
        String::from_utf8(added(&text.map(Vec::from), &settings)).unwrap()
    }

    fn without_block(text: &str) -> Result<Option<String>, Unpaired> {
        Ok(removed(&Some(text.into()))?.map(|bytes| String::from_utf8(bytes).unwrap()))
    }

    #[test]
    fn undoing_gives_back_every_byte() {
        let texts = [
            "",
            "\n",
            "pml = ^ucx",
            "a = 1\r\nb = 2\r\n",
            "a = 1\r",
            "\u{feff}# é\n\n\n",
        ];
        for text in texts.map(Some).into_iter().chain([None]) {
            let changed = with_block(text);
            assert!(changed.lines().any(|line| line == "pml_rucx_priority = 60"));
            assert_eq!(without_block(&changed).unwrap().as_deref(), text);
        }
    }

    #[test]
    fn later_lines_stay_and_stay_apart() {
        for (text, expected) in [
            (Some("a = 1"), "a = 1\nb = 2\npml = ob1"),
            (None, "b = 2\npml = ob1"),
        ] {
            let edited = with_block(text).replace(LAST, &format!("b = 2\n{LAST}")) + "pml = ob1";
            assert_eq!(without_block(&edited).unwrap().unwrap(), expected);
        }
    }

    #[test]
    fn the_block_is_found_after_an_editor_on_windows() {
        let saved = format!("\u{feff}{}a = 1\n", with_block(None)).replace('\n', "\r\n");
        assert_eq!(without_block(&saved).unwrap().unwrap(), "a = 1\r\n");
    }

    #[test]
    fn half_a_block_is_refused() {
        let whole = with_block(Some("a = 1\n"));
        assert_eq!(without_block(&whole.replace(LAST, "")), Err(Unpaired(2)));
        assert_eq!(without_block(&whole.replace(FIRST, "")), Err(Unpaired(5)));
    }
}

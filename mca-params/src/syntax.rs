//! Reading values as people type them.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use crate::home::expand_home;

/// A way to write a value. One object both reads and describes, so the two cannot disagree.
pub(crate) trait Syntax {
    type Value;

    /// Reads text that has been through [`tidy`].
    fn parse(&self, text: &str) -> Option<Self::Value>;

    /// The valid values, as a phrase.
    fn valid(&self) -> String;
}

/// Strips what parameter files and job scripts leave around a value: spaces, a CR, quotes, and a
/// comment, which Open MPI takes for part of the value.
pub(crate) fn tidy(text: &str) -> &str {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| text.find(mark))
        .min();
    let text = text[..comment.unwrap_or(text.len())].trim();
    ['"', '\'']
        .iter()
        .find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .map_or(text, str::trim)
}

/// A comma-separated list, which a leading `^` turns into an exclusion.
pub(crate) struct List<'a> {
    pub excludes: bool,
    pub items: Vec<&'a str>,
}

impl<'a> List<'a> {
    /// `^a,^b` is read as `^a,b`. `a,^b` has no clear meaning, and is refused like an empty list.
    pub fn parse(text: &'a str) -> Option<Self> {
        let excludes = text.starts_with('^');
        let items: Vec<_> = text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(|item| match item.strip_prefix('^') {
                Some(name) => excludes.then(|| name.trim_start()),
                None => Some(item),
            })
            .collect::<Option<_>>()?;
        (!items.is_empty()).then_some(Self { excludes, items })
    }
}

pub(crate) struct Switch;

impl Syntax for Switch {
    type Value = bool;

    fn parse(&self, text: &str) -> Option<bool> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "yes" | "y" | "true" | "1" => Some(true),
            "off" | "no" | "n" | "false" | "0" => Some(false),
            _ => None,
        }
    }

    fn valid(&self) -> String {
        "on or off (also yes/no, y/n, true/false, 1/0)".into()
    }
}

pub(crate) struct Integer<T>(pub RangeInclusive<T>);

impl<T: FromStr + PartialOrd + Display> Syntax for Integer<T> {
    type Value = T;

    fn parse(&self, text: &str) -> Option<T> {
        text.parse().ok().filter(|value| self.0.contains(value))
    }

    fn valid(&self) -> String {
        format!("a whole number from {} to {}", self.0.start(), self.0.end())
    }
}

/// Sixteen bits, as partition keys are written.
pub(crate) struct Hexadecimal;

impl Syntax for Hexadecimal {
    type Value = u16;

    fn parse(&self, text: &str) -> Option<u16> {
        u16::from_str_radix(text.to_ascii_lowercase().strip_prefix("0x")?, 16).ok()
    }

    fn valid(&self) -> String {
        "a number from 0x0 to 0xffff".into()
    }
}

/// `none`, read as `None`, or the path of this kind of thing.
pub(crate) struct PathOf(pub &'static str);

impl Syntax for PathOf {
    type Value = Option<PathBuf>;

    fn parse(&self, text: &str) -> Option<Self::Value> {
        Some((!text.eq_ignore_ascii_case("none")).then(|| expand_home(text)))
    }

    fn valid(&self) -> String {
        format!("none, or the path of a {}", self.0)
    }
}

/// `auto`, read as `None`, or a value of the inner syntax.
pub(crate) struct Auto<S>(pub S);

impl<S: Syntax> Syntax for Auto<S> {
    type Value = Option<S::Value>;

    fn parse(&self, text: &str) -> Option<Self::Value> {
        if text.eq_ignore_ascii_case("auto") {
            return Some(None);
        }
        self.0.parse(text).map(Some)
    }

    fn valid(&self) -> String {
        format!("auto, or {}", self.0.valid())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_line_ends_comments_and_paired_quotes_are_stripped() {
        for text in ["on", " on\r", "\"on\"\r\n", "' on '", "'on'\t# why # so\r"] {
            assert_eq!(tidy(text), "on", "{text:?}");
        }
        assert_eq!(tidy("\"on'"), "\"on'");
        assert_eq!(tidy("\""), "\"");
    }

    #[test]
    fn switches_take_the_usual_words_in_any_case() {
        for (on, off) in [
            ("ON", "Off"),
            ("yes", "NO"),
            ("Y", "n"),
            ("True", "false"),
            ("1", "0"),
        ] {
            assert_eq!(
                (Switch.parse(on), Switch.parse(off)),
                (Some(true), Some(false))
            );
        }
        assert_eq!(Switch.parse("2"), None);
    }

    #[test]
    fn hexadecimal_numbers_need_their_prefix() {
        let read =
            ["0x7fff", "0X80aB", "8001", "0x10000", "0x"].map(|text| Hexadecimal.parse(text));
        assert_eq!(read, [Some(0x7fff), Some(0x80ab), None, None, None]);
    }

    #[test]
    fn only_a_leading_tilde_is_the_home_directory() {
        let read = |text| PathOf("file").parse(text).flatten().unwrap();
        let home = std::env::home_dir().unwrap();
        assert_eq!([read("~/a/b"), read("~")], [home.join("a/b"), home]);
        for text in ["./~/a", "a/~/b", "~user/a", "/~"] {
            assert_eq!(read(text).as_os_str(), text);
        }
    }

    #[test]
    fn integers_stay_in_their_range() {
        let read = |text| Integer(0u8..=2).parse(text);
        assert_eq!([read("0"), read("2")], [Some(0), Some(2)]);
        assert_eq!([read("3"), read("-1"), read("256"), read("1.0")], [None; 4]);
    }
}

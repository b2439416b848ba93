//! The kinds of instruction that can copy many bytes.

use std::fmt;

use crate::syntax::Syntax;

/// A kind of instruction that copies many bytes. Where the processor lacks it, `memcpy` stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyMethod {
    /// A loop of vector loads and stores, which prefetches its source.
    Vector,
    /// `rep movsb`, which can write a whole line without reading it first.
    String,
    /// Stores that go past the cache.
    Streaming,
}

impl fmt::Display for CopyMethod {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Vector => "vector",
            Self::String => "string",
            Self::Streaming => "streaming",
        })
    }
}

pub(crate) struct MethodName;

impl Syntax for MethodName {
    type Value = CopyMethod;

    fn parse(&self, text: &str) -> Option<CopyMethod> {
        let all = [
            CopyMethod::Vector,
            CopyMethod::String,
            CopyMethod::Streaming,
        ];
        (all.into_iter()).find(|method| text.eq_ignore_ascii_case(&method.to_string()))
    }

    fn valid(&self) -> String {
        "vector, string or streaming".into()
    }
}

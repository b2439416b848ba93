//! The report for scripts.

use serde::Serialize;

use super::summary::Summary;

/// It rises only if a member goes or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a> {
    version: u32,
    #[serde(flatten)]
    summary: &'a Summary,
}

pub fn render(summary: &Summary) -> String {
    let whole = Versioned {
        version: VERSION,
        summary,
    };
    let json = serde_json::to_string(&whole).expect("all its keys are strings");
    // JSON allows the controls beyond ASCII's in a string, and some terminals obey them.
    let mut escaped = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        match character.is_control() {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped + "\n"
}

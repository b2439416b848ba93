//! All the ways in which a command line gives the ranks a variable, as one.

use std::env;
use std::ffi::OsString;

use crate::command_line::{CommandLine, Context};
use crate::open_mpi::{self, ENV_LIST, ENV_LIST_DELIMITER};

/// Takes a variable by its name in the environment, and its value. A result replaces that value.
/// `-x NAME` has no value of its own.
pub trait Visitor: FnMut(&str, Option<&str>) -> Option<String> {}

impl<F: FnMut(&str, Option<&str>) -> Option<String>> Visitor for F {}

/// Visits each `--mca`, `-x`, item of `mca_base_env_list` and assignment of an `env` wrapper.
pub fn rewrite(line: &mut CommandLine, mut visitor: impl Visitor) {
    let delimiter = delimiter(line);
    for context in line.contexts_mut() {
        rewrite_context(context, &delimiter, &mut visitor);
    }
}

/// Shows each setting of the line and of its application file.
pub fn read(line: &mut CommandLine, mut reader: impl FnMut(&str, Option<&str>)) {
    rewrite(line, |name, value| {
        reader(name, value);
        None
    });
    read_application_file(line, reader);
}

/// The value that the line, or else the environment, gives a variable.
pub fn given(line: &mut CommandLine, variable: &str) -> Option<String> {
    let mut found = env::var(variable).ok();
    read(line, |name, value| {
        if let Some(value) = value.filter(|_| name == variable) {
            found = Some(value.to_owned());
        }
    });
    found
}

/// Shows each setting in the lines of an application file, which stays as it is.
pub fn read_application_file(line: &mut CommandLine, mut reader: impl FnMut(&str, Option<&str>)) {
    let delimiter = delimiter(line);
    for mut context in line.application_file().unwrap_or_default() {
        rewrite_context(&mut context, &delimiter, &mut |name, value| {
            reader(name, value);
            None
        });
    }
}

fn delimiter(line: &mut CommandLine) -> String {
    let typed = line.mca_values(ENV_LIST_DELIMITER).next().cloned();
    let given = typed.or_else(|| env::var_os(open_mpi::variable(ENV_LIST_DELIMITER)));
    given
        .and_then(|text| text.into_string().ok())
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| ";".into())
}

/// Words that are not UTF-8 name nothing of UCX's, and pass unchanged.
fn rewrite_context(context: &mut Context, delimiter: &str, visitor: &mut impl Visitor) {
    for (name, value) in context.mca_settings() {
        let (Some(name), Some(text)) = (name.to_str(), value.to_str()) else {
            continue;
        };
        if name == ENV_LIST {
            let items = text.split(delimiter).map(|item| rewritten(item, visitor));
            *value = items.collect::<Vec<_>>().join(delimiter).into();
        } else if let Some(new) = visitor(&open_mpi::variable(name), Some(text)) {
            *value = new.into();
        }
    }
    let mut rewrite_item = |item: &mut OsString| {
        if let Some(text) = item.to_str() {
            *item = rewritten(text, visitor).into();
        }
    };
    context.exported_items().for_each(&mut rewrite_item);
    context.wrapper_assignments().for_each(&mut rewrite_item);
}

/// `item` is `NAME` or `NAME=VALUE`.
fn rewritten(item: &str, visitor: &mut impl Visitor) -> String {
    let (name, value) = match item.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (item, None),
    };
    visitor(name, value).map_or_else(|| item.to_owned(), |new| format!("{name}={new}"))
}

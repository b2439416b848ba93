//! The parameters and the thread level with which the engine starts.

use rucx::raw::Threading;
use rucx_ompi::{component, layout, process};
use rucx_params::Config;

pub fn environment() -> Vec<(String, String)> {
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .collect()
}

/// # Safety
/// `is_multiple` says whether MPI runs at MPI_THREAD_MULTIPLE.
pub unsafe fn threading(is_multiple: bool) -> Threading {
    match is_multiple {
        true => Threading::CONCURRENT,
        // SAFETY: below that level a program makes one call at a time, and no component calls
        // Open MPI or itself while it holds a lock.
        false => unsafe { Threading::serialized() },
    }
}

fn read_parameters() -> Result<Config, Box<dyn std::error::Error>> {
    layout::check_sizes()?;
    let mut resolved = rucx_params::resolve(&component::parameter, &environment())?;
    // SAFETY: components are starting, and those are btl/tcp's lists.
    resolved.follow_btl_tcp(|name| unsafe { component::btl_tcp_setting(name) });
    if process::rank_of(process::name()) == 0 {
        for variable in rucx_params::FILE_LISTS {
            // SAFETY: Open MPI registers its lists of files as strings.
            let list = unsafe { component::ompi_parameter(variable) };
            resolved.check_files(&list.unwrap_or_default());
        }
        resolved.warnings.iter().for_each(process::warn);
    }
    Ok(resolved.config)
}

/// Ends the job if a parameter is wrong. For a component that is starting.
pub fn configure() -> Config {
    // The hook belongs to this library's own copy of the standard library.
    std::panic::set_hook(Box::new(|panic| {
        process::warn(format_args!("internal error: {panic}"))
    }));
    read_parameters().unwrap_or_else(|reason| process::refuse(reason))
}

//! The routines on teams. The standard says what some return for the invalid team; for the others it
//! is a mistake. The splits are exported for the reason that `routines` gives.

use std::ffi::{c_int, c_long};
use std::mem::MaybeUninit;
use std::sync::Arc;

use rucx_ompi::pml::SUCCESS;
use rucx_ompi::process;
use rucx_ompi::reduction::{Element, Operation};
use rucx_ompi::shmem::{Context, TEAM_NUM_CONTEXTS, TeamCalls, TeamConfig, TeamHandle};

use crate::context;
use crate::job::job;
use crate::teams::{INVALID, SHARED, Team, WORLD};

/// An error, and also the number of no PE.
const FAILURE: c_int = -1;

pub const CALLS: TeamCalls = TeamCalls {
    world: WORLD,
    shared: SHARED,
    my_pe,
    n_pes,
    get_config,
    translate_pe,
    split_strided,
    split_2d,
    create_context,
    of_context,
    destroy,
    sync,
    all_to_all,
    broadcast,
    collect,
    reduce,
};

fn find(team: TeamHandle) -> Option<Arc<Team>> {
    job().teams().find(team)
}

fn required(what: &str, team: TeamHandle) -> Arc<Team> {
    find(team).unwrap_or_else(|| {
        process::abort_job(format_args!("{what} has the team SHMEM_TEAM_INVALID"))
    })
}

/// Where a routine stores a result. A program may pass null by mistake.
///
/// # Safety
/// Otherwise `out` must be writable for `'a`.
unsafe fn output<'a, T>(routine: &str, name: &str, out: *mut T) -> &'a mut MaybeUninit<T> {
    // SAFETY: as the caller promises.
    let out = unsafe { out.cast::<MaybeUninit<T>>().as_mut() };
    out.unwrap_or_else(|| process::abort_job(format_args!("{routine} has NULL for {name}")))
}

/// Stores a result, or else the handle that stands for none. Returns the routine's code.
fn deliver<T>(out: &mut MaybeUninit<T>, result: Option<T>, invalid: T) -> c_int {
    let code = if result.is_some() { SUCCESS } else { FAILURE };
    out.write(result.unwrap_or(invalid));
    code
}

/// Whether the mask names the only field that there is.
fn names_contexts(routine: &str, mask: c_long) -> bool {
    if mask & !TEAM_NUM_CONTEXTS != 0 {
        process::abort_job(format_args!(
            "{routine} has the mask {mask:#x}, but the only field is SHMEM_TEAM_NUM_CONTEXTS"
        ));
    }
    mask != 0
}

/// # Safety
/// If the mask names a field, `config` must be null or readable.
unsafe fn read_config(routine: &str, config: *const TeamConfig, mask: c_long) -> TeamConfig {
    if !names_contexts(routine, mask) {
        return TeamConfig::default();
    }
    // SAFETY: as the caller promises.
    match unsafe { config.as_ref() } {
        Some(&config) if config.num_contexts >= 0 => config,
        Some(config) => process::abort_job(format_args!(
            "{routine} has num_contexts {}, which is out of range",
            config.num_contexts
        )),
        None => process::abort_job(format_args!(
            "{routine} has a mask, but NULL for its config"
        )),
    }
}

extern "C" fn my_pe(team: TeamHandle) -> c_int {
    find(team).map_or(FAILURE, |team| team.rank() as c_int)
}

extern "C" fn n_pes(team: TeamHandle) -> c_int {
    find(team).map_or(FAILURE, |team| team.members().len() as c_int)
}

unsafe extern "C" fn get_config(team: TeamHandle, mask: c_long, config: *mut TeamConfig) -> c_int {
    const ROUTINE: &str = "shmem_team_get_config";
    let Some(team) = find(team) else {
        return FAILURE;
    };
    if names_contexts(ROUTINE, mask) {
        // SAFETY: Open MPI's contract.
        unsafe { output(ROUTINE, "config", config) }.write(team.config);
    }
    SUCCESS
}

extern "C" fn translate_pe(from: TeamHandle, pe: c_int, to: TeamHandle) -> c_int {
    let pe = find(from).and_then(|from| from.members().get(pe as usize).copied());
    let rank = find(to).zip(pe).and_then(|(to, pe)| to.rank_of(pe));
    rank.map_or(FAILURE, |rank| rank as c_int)
}

#[unsafe(export_name = "rucx_shmem_team_split_strided")]
unsafe extern "C" fn split_strided(
    parent: TeamHandle,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: *const TeamConfig,
    mask: c_long,
    team: *mut TeamHandle,
) -> c_int {
    const ROUTINE: &str = "shmem_team_split_strided";
    // SAFETY: Open MPI's contract.
    let out = unsafe { output(ROUTINE, "new_team", team) };
    // SAFETY: Open MPI's contract.
    let config = unsafe { read_config(ROUTINE, config, mask) };
    let team = find(parent).and_then(|parent| {
        job().teams().split_strided(
            &parent,
            job().on_team(&parent),
            [start, stride, size],
            config,
        )
    });
    deliver(out, team, INVALID)
}

#[unsafe(export_name = "rucx_shmem_team_split_2d")]
unsafe extern "C" fn split_2d(
    parent: TeamHandle,
    width: c_int,
    row_config: *const TeamConfig,
    row_mask: c_long,
    row: *mut TeamHandle,
    column_config: *const TeamConfig,
    column_mask: c_long,
    column: *mut TeamHandle,
) -> c_int {
    const ROUTINE: &str = "shmem_team_split_2d";
    // SAFETY: Open MPI's contract.
    let (row, column) = unsafe {
        (
            output(ROUTINE, "xaxis_team", row),
            output(ROUTINE, "yaxis_team", column),
        )
    };
    let configs = [(row_config, row_mask), (column_config, column_mask)];
    // SAFETY: Open MPI's contract.
    let configs = configs.map(|(config, mask)| unsafe { read_config(ROUTINE, config, mask) });
    let teams = find(parent).and_then(|parent| {
        job()
            .teams()
            .split_2d(&parent, job().on_team(&parent), width, configs)
    });
    deliver(row, teams.map(|[row, _]| row), INVALID);
    deliver(column, teams.map(|[_, column]| column), INVALID)
}

/// The options only make promises, of which nothing is made.
unsafe extern "C" fn create_context(
    team: TeamHandle,
    _options: c_long,
    context: *mut Context,
) -> c_int {
    // SAFETY: Open MPI's contract.
    let out = unsafe { output("the creation of a context", "ctx", context) };
    let context = find(team).map(|team| context::create(team.id(), team.members(), job().pes()));
    deliver(out, context, std::ptr::null_mut())
}

pub unsafe extern "C" fn create_world_context(options: c_long, context: *mut Context) -> c_int {
    // SAFETY: Open MPI's contract.
    unsafe { create_context(WORLD, options, context) }
}

unsafe extern "C" fn of_context(context: Context, team: *mut TeamHandle) -> c_int {
    // SAFETY: Open MPI's contract.
    let out = unsafe { output("shmem_ctx_get_team", "team", team) };
    // SAFETY: Open MPI's contract.
    let context = unsafe { context::Context::from_handle(context) };
    deliver(out, context.map(|context| context.team()), INVALID)
}

extern "C" fn destroy(team: TeamHandle) -> c_int {
    find(team).inspect(|team| job().destroy_team(team));
    SUCCESS
}

extern "C" fn sync(team: TeamHandle) -> c_int {
    job().on_team(&required("a sync", team)).barrier();
    SUCCESS
}

unsafe extern "C" fn all_to_all(
    team: TeamHandle,
    target: *mut u8,
    source: *const u8,
    target_stride: isize,
    source_stride: isize,
    count: usize,
    element: Element,
) {
    let (team, strides) = (
        required("an all-to-all", team),
        [target_stride, source_stride],
    );
    // SAFETY: Open MPI's contract.
    unsafe {
        job()
            .on_team(&team)
            .all_to_all(target, source, strides, count, element.width.into())
    }
}

unsafe extern "C" fn broadcast(
    team: TeamHandle,
    target: *mut u8,
    source: *const u8,
    count: usize,
    element: Element,
    root: c_int,
) {
    let (team, len) = (required("a broadcast", team), element.len_of(count));
    // SAFETY: Open MPI's contract.
    unsafe {
        job()
            .on_team(&team)
            .broadcast(target, source, len, root, true)
    }
}

unsafe extern "C" fn collect(
    team: TeamHandle,
    target: *mut u8,
    source: *const u8,
    count: usize,
    element: Element,
    is_fixed: bool,
) {
    let (team, len) = (required("a collect", team), element.len_of(count));
    // SAFETY: Open MPI's contract.
    unsafe { job().on_team(&team).collect(target, source, len, is_fixed) }
}

unsafe extern "C" fn reduce(
    team: TeamHandle,
    target: *mut u8,
    source: *const u8,
    count: usize,
    element: Element,
    operation: Operation,
) {
    let team = required("a reduction", team);
    // SAFETY: Open MPI's contract.
    unsafe {
        job()
            .on_team(&team)
            .reduce(target, source, count, element, operation)
    }
}

//! The entry points. Each converts its arguments, delegates, and maps the result.

mod accumulates;
mod epochs;
mod general;
mod life;
mod transfers;

use rucx_ompi::osc::OscCalls;

pub static CALLS: OscCalls = OscCalls {
    is_wanted: life::is_wanted,
    create: life::create,
    finalize: life::finalize,
    free: life::free,
    shared_query: life::shared_query,
    attach: life::attach,
    detach: life::detach,
    request_free: life::request_free,
    alloc_mem: life::alloc_mem,
    free_mem: life::free_mem,

    put: transfers::put,
    get: transfers::get,
    rput: transfers::rput,
    rget: transfers::rget,
    raccumulate: accumulates::raccumulate,
    rget_accumulate: accumulates::rget_accumulate,
    fetch_and_op: accumulates::fetch_and_op,
    compare_and_swap: accumulates::compare_and_swap,

    fence: epochs::fence,
    start: epochs::start,
    complete: epochs::complete,
    post: epochs::post,
    wait: epochs::wait,
    test: epochs::test,
    lock: epochs::lock,
    unlock: epochs::unlock,
    lock_all: epochs::lock_all,
    unlock_all: epochs::unlock_all,
    sync: epochs::sync,
    flush: epochs::flush,
    flush_all: epochs::flush_all,
    flush_local: epochs::flush_local,
    flush_local_all: epochs::flush_local_all,
};

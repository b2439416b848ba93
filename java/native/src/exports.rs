//! The native methods, which `Native.java` and `DirectBuffers.java` describe. Each converts, delegates,
//! and relies on the promises at the top of this crate.

use std::os::fd::{AsFd, AsRawFd};
use std::ptr::NonNull;

use jni::objects::{JByteArray, JByteBuffer, JClass, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};
use rucx::{Caller, SharedKey, Worker};

use crate::board::Board;
use crate::boundary::{plain, with_objects};
use crate::config;
use crate::failure::{Failure, Result};
use crate::host::Host;
use crate::memory::{self, Span};
use crate::operations::{self, Operation};
use crate::session::socket_address;

/// Declares static methods of a class. The first parameter names the JNI environment.
macro_rules! natives {
    ($class:literal; $(
        $java:literal fn $name:ident<$local:lifetime>($env:ident $(, $argument:ident: $type:ty)* $(,)?)
            $(-> $result:ty)? $body:block
    )*) => {$(
        #[unsafe(export_name = concat!("Java_", $class, "_", $java))]
        unsafe extern "system" fn $name<$local>(
            $env: EnvUnowned<$local>,
            _: JClass<$local>,
            $($argument: $type),*
        ) $(-> $result)? $body
    )*};
}

/// The host that a method's `worker` points to.
macro_rules! host {
    ($worker:ident) => {
        // SAFETY: Java passes a live one, and holds its lock.
        unsafe { &mut *($worker as *mut Host) }
    };
}

fn optional_text(env: &Env, text: &JString) -> Result<Option<String>> {
    Ok((!text.is_null())
        .then(|| text.try_to_string(env))
        .transpose()?)
}

/// Names and values in turn, each ended by a NUL.
fn entries(list: &str) -> Vec<(&str, &str)> {
    let mut words = list.split_terminator('\0');
    std::iter::from_fn(|| words.next().zip(words.next())).collect()
}

natives! {
    "org_rucx_jucx_DirectBuffers";

    "askForBase" fn ask_for_base<'l>(env, buffer: JByteBuffer<'l>) -> jlong {
        with_objects(env, |env| Ok(env.get_direct_buffer_address(&buffer)? as jlong))
    }

    "wrap" fn wrap<'l>(env, address: jlong, len: jint) -> JByteBuffer<'l> {
        with_objects(env, |env| {
            let base = NonNull::new(address as *mut u8).unwrap_or(NonNull::dangling());
            // SAFETY: the program vouches for a raw address.
            Ok(unsafe { env.new_direct_byte_buffer(base.as_ptr(), len as usize)? })
        })
    }
}

natives! {
    "org_openucx_jucx_ucp_Native";

    "translateConfig" fn translate_config<'l>(env, config: JString<'l>) -> JString<'l> {
        with_objects(env, |env| {
            let parameters = config::translate(&entries(&config.try_to_string(env)?))?;
            let list = parameters.iter().flat_map(|(name, value)| [name, "\0", value, "\0"]);
            Ok(env.new_string(list.collect::<String>())?)
        })
    }

    "newWorker" fn new_worker<'l>(env, parameters: JString<'l>, board: jlong) -> jlong {
        with_objects(env, |env| {
            let board = NonNull::new(board as *mut _).ok_or_else(|| Failure::invalid("no board"))?;
            let worker = Worker::with_parameters(&entries(&parameters.try_to_string(env)?))?;
            // SAFETY: Java has aligned the board, keeps it with the pointer, and reads it under the lock.
            let host = Host::new(worker, unsafe { Board::new(board) });
            Ok(Box::into_raw(Box::new(host)) as jlong)
        })
    }

    "endWorker" fn end_worker<'l>(env, worker: jlong) {
        plain(env, || {
            host!(worker).end();
            Ok(())
        })
    }

    "freeWorker" fn free_worker<'l>(env, worker: jlong) {
        plain(env, || {
            // SAFETY: it comes from `new_worker`, and Java forgets it.
            drop(unsafe { Box::from_raw(worker as *mut Host) });
            Ok(())
        })
    }

    "address" fn address<'l>(env, worker: jlong) -> JByteArray<'l> {
        with_objects(env, |env| {
            host!(worker).enter(|session, _| Ok(env.byte_array_from_slice(session.worker.address())?))
        })
    }

    "maxHeader" fn max_header<'l>(_env) -> jlong {
        Worker::MAX_HEADER as jlong
    }

    "start" fn start<'l>(
        env, worker: jlong, kind: jint, slot: jint, target: jlong, address: jlong, len: jlong,
        first: jlong, second: jlong,
    ) -> jlong {
        plain(env, #[inline(always)] || {
            // SAFETY: Java has checked the length, and keeps the buffer until it hears of the end.
            let buffer = unsafe { Span::new(address, len) };
            let operation = Operation { kind, slot: slot as u32, target, buffer, first, second };
            let host = host!(worker);
            // SAFETY: the program vouches for a header, which it gives by its address.
            let done = host.enter(|session, _| unsafe { operations::start(session, operation) })?;
            Ok(done.map_or(-1, |outcome| {
                host.events.board.set_found(outcome.full_tag, outcome.len);
                outcome.len as jlong
            }))
        })
    }

    "cancel" fn cancel<'l>(env, worker: jlong, slot: jint) {
        plain(env, || host!(worker).release(|session| session.requests.cancel(slot as u32)))
    }

    "progress" fn progress<'l>(env, worker: jlong, polls: jint) -> jint {
        plain(env, #[inline(always)] || host!(worker).progress(polls))
    }

    "advance" fn advance<'l>(env, worker: jlong) -> jint {
        plain(env, || host!(worker).advance())
    }

    "nextText" fn next_text<'l>(env, worker: jlong) -> JString<'l> {
        with_objects(env, |env| {
            Ok(env.new_string(host!(worker).events.texts.pop_front().unwrap_or_default())?)
        })
    }

    "arm" fn arm<'l>(env, worker: jlong) -> jboolean {
        plain(env, || host!(worker).enter(|session, _| Ok(session.worker.arm())))
    }

    "wake" fn wake<'l>(env, worker: jlong) {
        plain(env, || host!(worker).release(|session| session.worker.wake()))
    }

    "descriptor" fn descriptor<'l>(env, worker: jlong) -> jint {
        plain(env, || host!(worker).enter(|session, _| Ok(session.worker.as_fd().as_raw_fd())))
    }

    "sleep" fn sleep<'l>(_env, descriptor: jint, milliseconds: jint) {
        let mut wanted = libc::pollfd { fd: descriptor, events: libc::POLLIN, revents: 0 };
        // SAFETY: it gets one entry. Should another thread close the descriptor, polling its number changes nothing.
        unsafe { libc::poll(&mut wanted, 1, milliseconds) };
    }

    "probe" fn probe<'l>(env, worker: jlong, tag: jlong, mask: jlong, claims: jboolean) -> jlong {
        plain(env, || {
            let (host, tag, mask) = (host!(worker), tag as u64, mask as u64);
            let found = host.enter(|session, _| match claims {
                true => session.claim(tag, mask),
                false => Ok(session.probe(tag, mask)?.map(|outcome| (outcome, 0))),
            })?;
            Ok(found.map_or(-1, |(outcome, handle)| {
                host.events.board.set_found(outcome.full_tag, outcome.len);
                handle
            }))
        })
    }

    "connect" fn connect<'l>(env, worker: jlong, address: JByteArray<'l>) -> jlong {
        with_objects(env, |env| {
            let address = env.convert_byte_array(&address)?;
            host!(worker).enter(|session, _| {
                Ok(session.connections.handle_of(&session.worker.connect(&address)?))
            })
        })
    }

    "dial" fn dial<'l>(env, worker: jlong, to: JString<'l>, from: JString<'l>, client_id: jlong) -> jlong {
        with_objects(env, |env| {
            let (to, from) = (to.try_to_string(env)?, optional_text(env, &from)?);
            host!(worker).enter(|session, _| session.dial(&to, from.as_deref(), client_id as u64))
        })
    }

    "socketAddress" fn socket_address_of<'l>(env, worker: jlong, connection: jlong, is_local: jboolean) -> JString<'l> {
        with_objects(env, |env| {
            let address = host!(worker).enter(|session, _| {
                let endpoint = &session.connections.get(connection)?.endpoint;
                Ok(if is_local { endpoint.local_addr() } else { endpoint.peer_addr() })
            })?;
            Ok(address.map(|it| env.new_string(it.to_string())).transpose()?.unwrap_or_default())
        })
    }

    "releaseConnection" fn release_connection<'l>(env, worker: jlong, connection: jlong) {
        plain(env, || host!(worker).release(|session| session.connections.release(connection)))
    }

    "listen" fn listen<'l>(env, worker: jlong, at: JString<'l>) -> jlong {
        with_objects(env, |env| {
            let at = socket_address(&at.try_to_string(env)?)?;
            host!(worker).enter(|session, _| session.listen(at))
        })
    }

    "listenerAddress" fn listener_address<'l>(env, worker: jlong, listener: jlong) -> JString<'l> {
        with_objects(env, |env| {
            let at = host!(worker).enter(|session, _| Ok(session.listeners.get(listener)?.local_addr()))?;
            Ok(env.new_string(at.to_string())?)
        })
    }

    "closeListener" fn close_listener<'l>(env, worker: jlong, listener: jlong) {
        plain(env, || host!(worker).release(|session| drop(session.listeners.remove(listener))))
    }

    "takeCaller" fn take_caller<'l>(env, worker: jlong, caller: jlong) -> jlong {
        plain(env, || {
            let caller = host!(worker).enter(|session, _| session.callers.take(caller))?;
            Ok(Box::into_raw(Box::new(caller)) as jlong)
        })
    }

    "answer" fn answer<'l>(env, worker: jlong, taken: jlong) -> jlong {
        plain(env, || {
            // SAFETY: it comes from `take_caller`, and Java forgets it.
            let caller = unsafe { Box::from_raw(taken as *mut Caller) };
            if worker == 0 {
                caller.reject();
                return Ok(0);
            }
            host!(worker).enter(|session, _| {
                Ok(session.connections.handle_of(&caller.accept_on(&session.worker)?))
            })
        })
    }

    "handleMessages" fn handle_messages<'l>(env, worker: jlong, id: jint, is_wanted: jboolean) {
        plain(env, || {
            host!(worker).release(|session| match is_wanted {
                true => session.handle_messages(id as u16),
                false => session.worker.remove_handler(id as u16),
            })
        })
    }

    "declineOffer" fn decline_offer<'l>(env, worker: jlong, offer: jlong) {
        plain(env, || host!(worker).release(|session| drop(session.offers.remove(offer))))
    }

    "newKey" fn new_key<'l>(env, len: jlong) -> jlong {
        plain(env, || Ok(Box::into_raw(Box::new(SharedKey::new(len as usize)?)) as jlong))
    }

    "keyBytes" fn key_bytes<'l>(env, key: jlong) -> JByteArray<'l> {
        // SAFETY: it comes from `new_key`, and Java has not freed it.
        let key = unsafe { &*(key as *const SharedKey) };
        with_objects(env, |env| Ok(env.byte_array_from_slice(key.as_bytes())?))
    }

    "freeKey" fn free_key<'l>(_env, key: jlong) {
        // SAFETY: it comes from `new_key`, and Java forgets it.
        drop(unsafe { Box::from_raw(key as *mut SharedKey) });
    }

    "expose" fn expose<'l>(env, worker: jlong, key: jlong, address: jlong, len: jlong, is_writable: jboolean) -> jlong {
        // SAFETY: the key comes from `new_key` and is not freed. Java keeps the memory until it is withdrawn.
        let (key, memory) = unsafe { (&*(key as *const SharedKey), Span::new(address, len)) };
        plain(env, || host!(worker).enter(|session, _| session.expose(key, memory, is_writable)))
    }

    "withdraw" fn withdraw<'l>(env, worker: jlong, region: jlong) {
        plain(env, || host!(worker).release(|session| drop(session.regions.remove(region))))
    }

    "openRemote" fn open_remote<'l>(env, worker: jlong, connection: jlong, key: JByteArray<'l>) -> jlong {
        with_objects(env, |env| {
            let key = env.convert_byte_array(&key)?;
            host!(worker).enter(|session, _| {
                let region = session.connections.get(connection)?.endpoint.open(&key)?;
                Ok(session.remote_regions.insert(region))
            })
        })
    }

    "closeRemote" fn close_remote<'l>(env, worker: jlong, region: jlong) {
        plain(env, || host!(worker).release(|session| drop(session.remote_regions.remove(region))))
    }

    "allocate" fn allocate<'l>(env, len: jlong) -> jlong {
        plain(env, || memory::allocate(len as usize))
    }

    "free" fn free<'l>(_env, block: jlong) {
        // SAFETY: Java frees each block once, after its last use.
        unsafe { memory::free(block) }
    }

    "copy" fn copy<'l>(_env, from: jlong, to: jlong, len: jlong) {
        if len > 0 {
            // SAFETY: one side lies in a live block, and the program vouches for the other, a raw address.
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, len as usize) }
        }
    }

    "map" fn map<'l>(env, address: jlong, len: jlong, is_fixed: jboolean) -> jlong {
        plain(env, || memory::map(address, len as usize, is_fixed))
    }

    "unmap" fn unmap<'l>(_env, address: jlong, len: jlong) {
        // SAFETY: Java unmaps each range once, when no worker exposes it any more.
        unsafe { memory::unmap(address, len as usize) }
    }
}

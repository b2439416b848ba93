//! Turning failures and panics into exceptions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::objects::{JThrowable, JValue};
use jni::{Env, EnvUnowned, Outcome, jni_sig, jni_str};

use crate::failure::{Failure, IO_ERROR, Result};

#[cold]
fn failure_of(panic: Box<dyn Any + Send>) -> Failure {
    let text = (panic.downcast_ref::<String>().map(String::as_str))
        .or_else(|| panic.downcast_ref::<&str>().copied());
    let text = text.unwrap_or("it gave no reason");
    Failure::new(IO_ERROR, format!("rucx has met a bug of its own: {text}"))
}

/// An exception that is pending stays, such as the JVM's own for a lack of memory.
#[cold]
#[inline(never)]
fn throw(env: &mut EnvUnowned, failure: Failure) {
    let thrown = env.with_env(|env| {
        let text = env.new_string(&failure.text)?;
        let exception = env.call_static_method(
            jni_str!("org/openucx/jucx/ucp/Status"),
            jni_str!("exception"),
            jni_sig!("(ILjava/lang/String;)Lorg/openucx/jucx/UcxException;"),
            &[JValue::Int(failure.status), JValue::Object(&text)],
        )?;
        let exception = env.cast_local::<JThrowable>(exception.l()?)?;
        env.throw(exception)
    });
    // Each step fails only by leaving an exception pending.
    drop(thrown.into_outcome());
}

/// Runs a method that needs nothing of the JVM. The default goes only with an exception, so Java never sees it.
#[inline(always)]
pub fn plain<T: Default>(mut env: EnvUnowned, method: impl FnOnce() -> Result<T>) -> T {
    let result = catch_unwind(AssertUnwindSafe(method));
    (result.unwrap_or_else(|panic| Err(failure_of(panic)))).unwrap_or_else(|failure| {
        throw(&mut env, failure);
        T::default()
    })
}

/// As [`plain`], for a method that takes or returns Java objects.
pub fn with_objects<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    method: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let failure = match env.with_env(method).into_outcome() {
        Outcome::Ok(value) => return value,
        Outcome::Err(failure) => failure,
        Outcome::Panic(panic) => failure_of(panic),
    };
    throw(&mut env, failure);
    T::default()
}

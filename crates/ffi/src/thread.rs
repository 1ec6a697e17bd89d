//! Green threads.

use crate::argument::{self, Opaque, create, offer, required};
use crate::callback::{contain, cotenant_function};
use crate::error::{self, Failure, Result, number, status};
use crate::runtime::cotenant_runtime;
use ::cotenant_runtime::{JoinHandle, ThreadBuilder, blocking, foreign, workers, yield_now};
use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

/// The right to wait for a green thread. `cotenant_join` or `cotenant_detach` uses it up.
pub struct cotenant_thread(JoinHandle<Opaque>);

/// What a new thread does.
///
/// # Safety
/// Another thread may call `function` with `argument`.
pub(crate) unsafe fn job(
    function: cotenant_function,
    argument: *mut c_void,
) -> Result<impl FnOnce() -> Opaque + Send + 'static> {
    let (function, argument) = (required(function, "function")?, Opaque::new(argument));
    Ok(move || {
        error::forget_last();
        // SAFETY: the caller's promise.
        let call = || unsafe { function(argument.get()) };
        Opaque::new(contain("a green thread's function", call))
    })
}

/// Waits for a thread that runs a [`job`].
pub(crate) fn outcome(thread: JoinHandle<Opaque>) -> *mut c_void {
    thread.join().expect("a job never unwinds").get()
}

fn spawn(
    runtime: Option<&cotenant_runtime>,
    builder: Result<ThreadBuilder>,
    job: Result<impl FnOnce() -> Opaque + Send + 'static>,
    thread: Option<&mut MaybeUninit<*mut cotenant_thread>>,
) -> Result<()> {
    let start = || match runtime {
        Some(runtime) => Ok(builder?.spawn_on(&runtime.0, job?)?),
        None if workers() > 0 => Ok(builder?.spawn(job?)?),
        None => Err(Failure::new(
            libc::EPERM,
            "the caller is not a green thread; use cotenant_run, or give cotenant_spawn_with a runtime",
        )),
    };
    match thread {
        Some(_) => create(thread, "thread", || start().map(cotenant_thread)),
        None => start().map(drop),
    }
}

/// Starts a green thread in the caller's runtime. If `thread` is NULL, it is detached. It may be
/// running before `*thread` is stored.
///
/// Fails with `-EPERM` on an ordinary thread. If Linux has no room for another thread, the message
/// names the limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cotenant_spawn(
    function: cotenant_function,
    argument: *mut c_void,
    thread: Option<&mut MaybeUninit<*mut cotenant_thread>>,
) -> c_int {
    // SAFETY: the program vouches for its function.
    let job = unsafe { job(function, argument) };
    status(|| spawn(None, Ok(ThreadBuilder::new()), job, thread))
}

/// As `cotenant_spawn`, with three choices. Given a `runtime`, any thread may call it; NULL is the
/// caller's. A stack overflow is reported by `name`, which may be NULL. A `stack_size` of 0 is the
/// runtime's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cotenant_spawn_with(
    runtime: Option<&cotenant_runtime>,
    name: *const c_char,
    stack_size: usize,
    function: cotenant_function,
    argument: *mut c_void,
    thread: Option<&mut MaybeUninit<*mut cotenant_thread>>,
) -> c_int {
    let sized = match stack_size {
        0 => ThreadBuilder::new(),
        bytes => ThreadBuilder::new().stack_size(bytes),
    };
    let builder = match name.is_null() {
        true => Ok(sized),
        // SAFETY: the pointer rule.
        false => unsafe { argument::text(name, "name") }.map(|name| sized.name(name)),
    };
    // SAFETY: the program vouches for its function.
    let job = unsafe { job(function, argument) };
    status(|| spawn(runtime, builder, job, thread))
}

/// Waits for the thread, stores what its function returned unless `result` is NULL, and frees the
/// handle. Fails with `-EDEADLK`, and keeps the handle, if that thread is the caller.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_join(
    thread: Option<Box<cotenant_thread>>,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> c_int {
    status(|| {
        let thread = required(thread, "thread")?;
        // A finished thread's identity may have passed to the caller.
        if foreign::pthread_of(&thread.0) == identity() && !thread.0.is_finished() {
            std::mem::forget(thread);
            return Err(Failure::new(libc::EDEADLK, "a thread cannot join itself"));
        }
        offer(result, outcome(thread.0));
        Ok(())
    })
}

/// Frees the handle, and lets the thread run on.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_detach(thread: Option<Box<cotenant_thread>>) {
    drop(thread);
}

/// Returns 1 if `cotenant_join` would not have to wait, and 0 if it would.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_is_finished(thread: Option<&cotenant_thread>) -> c_int {
    number(|| Ok(required(thread, "thread")?.0.is_finished().into()))
}

/// Returns 1 on a green thread, and 0 on an ordinary one or inside `cotenant_blocking`.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_is_green() -> c_int {
    foreign::is_green().into()
}

/// Lets the threads that are ready run first.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_yield() {
    yield_now();
}

/// Tells the daemon that the calling thread has answered one request. From a runtime's first call
/// on, only these count when the daemon judges its speed. On an ordinary thread it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn cotenant_request_done() {
    ::cotenant_runtime::request_done();
}

/// Calls `function` where it can block in the kernel without holding up other threads or being
/// interrupted. The caller moves to a spare kernel thread for the time, with its stack, `errno`,
/// `__thread` variables and keys. That costs two wake-ups in the kernel. `result` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cotenant_blocking(
    function: cotenant_function,
    argument: *mut c_void,
    result: Option<&mut MaybeUninit<*mut c_void>>,
) -> c_int {
    status(|| {
        let function = required(function, "function")?;
        // SAFETY: the program vouches for its function.
        let call = || unsafe { function(argument) };
        let role = "the function of cotenant_blocking";
        offer(result, blocking(|| contain(role, call)));
        Ok(())
    })
}

/// Tells the calling thread, green or not, from every other that is alive. It is never 0.
#[inline]
pub(crate) fn identity() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

//! The KSCHED module. These tests run only in the boot that has it loaded, and leave it so.

#[path = "../../../../../benches/src/handover/calls.rs"]
mod calls;
mod commands;
mod daemon;
mod guards;
mod held_up;
mod idling;
mod life;
#[path = "../../../../../benches/src/handover/rotation.rs"]
mod rotation;
mod sleeper;

use crate::rig::wait_until;
use cotenant_base::CpuId;
use cotenant_host::ksched::{Command, Ksched};
use rustix::io::Errno;
use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::sync::Arc;

/// Where the guest's first process leaves the module.
const MODULE: &str = "/run/vm/cotenant_ksched.ko";

fn claim() -> Arc<Ksched> {
    Arc::new(Ksched::claim().unwrap())
}

fn last_error<T>() -> Result<T, Errno> {
    Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap())
}

fn load(parameters: &CStr) {
    let file = std::fs::File::open(MODULE).unwrap();
    // SAFETY: the parameters are a C string.
    let result = unsafe {
        libc::syscall(
            libc::SYS_finit_module,
            file.as_raw_fd(),
            parameters.as_ptr(),
            0,
        )
    };
    assert_eq!(result, 0, "{:?}", last_error::<()>());
}

fn try_unload() -> Result<(), Errno> {
    let name = c"cotenant_ksched".as_ptr();
    // SAFETY: the name is a C string.
    match unsafe { libc::syscall(libc::SYS_delete_module, name, libc::O_NONBLOCK) } {
        0 => Ok(()),
        _ => last_error(),
    }
}

fn unload() {
    wait_until("nothing holds the module", || try_unload().is_ok());
}

/// Runs a test while idle CPUs poll, and again while they execute mwait, which here is only a pause.
fn in_both_idle_modes(test: impl Fn(Arc<Ksched>)) {
    for (parameters, mwait) in [(c"mwait=0", false), (c"", true)] {
        unload();
        load(parameters);
        let ksched = claim();
        assert_eq!(ksched.info().has_mwait(), mwait);
        // A deputy takes no command before it has started.
        (0..8).for_each(|cpu| {
            wait_until("the CPU obeys", || {
                obey(&ksched, CpuId(cpu), Command::default()).is_ok()
            });
        });
        test(ksched);
    }
}

fn send(ksched: &Ksched, cpu: CpuId, command: Command) {
    ksched.line(cpu).post(command);
    ksched.deliver(&cpu.into()).unwrap();
}

fn await_outcome(ksched: &Ksched, cpu: CpuId) -> Result<(), Errno> {
    wait_until("the command ends", || ksched.line(cpu).outcome().is_some());
    ksched.line(cpu).outcome().unwrap()
}

fn obey(ksched: &Ksched, cpu: CpuId, command: Command) -> Result<(), Errno> {
    send(ksched, cpu, command);
    await_outcome(ksched, cpu)
}

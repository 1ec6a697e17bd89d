//! The BPF hooks that count replies. Each is attached only while it is needed.

use super::tracer::{explain, hook};
use aya::programs::fentry::FEntryLink;
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, FEntry, UProbe};
use aya::{Btf, Ebpf};
use cotenant_abi::reply_counter::ReplyCounter;
use std::error::Error;

const TRACEPOINT: &str = "sock_send_length";
/// For kernels before 6.3, which lack the tracepoint.
const FUNCTION: &str = "security_socket_sendmsg";
const CALL: &str = "function_called";

/// What BPF counts as one of a task's replies. The program has the same list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reply {
    Uncounted,
    Send,
    Call,
}

impl Reply {
    pub fn of(counter: &ReplyCounter) -> Self {
        match counter {
            ReplyCounter::Function { .. } => Self::Call,
            _ => Self::Uncounted,
        }
    }
}

/// A handle of its own on the hook that counts calls, so that attaching it holds up nobody else.
pub(super) fn call_hook(program: &mut Ebpf) -> Result<UProbe, Box<dyn Error>> {
    let hook = hook::<UProbe>(program, CALL)?;
    if hook.fd().is_err() {
        hook.load()?;
    }
    // SAFETY: the program is a uprobe, and not a kprobe.
    Ok(unsafe { UProbe::from_program_info(hook.info()?, CALL.into(), hook.kind()) }?)
}

/// The hook on every send in the machine, with its link while it is attached.
pub(super) enum Sends {
    Tracepoint(Option<BtfTracePointLink>),
    Function(Option<FEntryLink>),
    Unavailable(String),
}

impl Sends {
    /// Loads the best hook that this kernel has, and leaves it detached.
    pub fn load(program: &mut Ebpf, btf: &Btf) -> Self {
        let loaded = Self::load_tracepoint(program, btf);
        let loaded = loaded.or_else(|_| Self::load_function(program, btf));
        loaded.unwrap_or_else(|error| Self::Unavailable(explain(&*error)))
    }

    fn load_tracepoint(program: &mut Ebpf, btf: &Btf) -> Result<Self, Box<dyn Error>> {
        hook::<BtfTracePoint>(program, TRACEPOINT)?.load(TRACEPOINT, btf)?;
        Ok(Self::Tracepoint(None))
    }

    pub fn load_function(program: &mut Ebpf, btf: &Btf) -> Result<Self, Box<dyn Error>> {
        hook::<FEntry>(program, FUNCTION)?.load(FUNCTION, btf)?;
        Ok(Self::Function(None))
    }

    pub fn attach(&mut self, program: &mut Ebpf) -> Result<(), Box<dyn Error>> {
        match self {
            Self::Tracepoint(link @ None) => {
                let hook = hook::<BtfTracePoint>(program, TRACEPOINT)?;
                let id = hook.attach()?;
                *link = Some(hook.take_link(id)?);
            }
            Self::Function(link @ None) => {
                let hook = hook::<FEntry>(program, FUNCTION)?;
                let id = hook.attach()?;
                *link = Some(hook.take_link(id)?);
            }
            Self::Unavailable(why) => return Err(why.as_str().into()),
            _ => {}
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        match self {
            Self::Tracepoint(link) => *link = None,
            Self::Function(link) => *link = None,
            Self::Unavailable(_) => {}
        }
    }
}

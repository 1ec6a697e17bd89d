//! `cotenant workload`: the bundled services and batch jobs.

mod batch;
mod kv;
mod readings;
mod synthetic;

use crate::Exit;
use batch::Reach;
use cotenant_base::Class;
use cotenant_host::sched::Thread;
use cotenant_host::{Caches, Host};
use cotenant_runtime::Builder;
use std::io::ErrorKind;
use std::path::PathBuf;

/// Run a bundled service or batch job on the runtime
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    workload: Workload,
    /// Never register with a daemon
    #[arg(long, global = true)]
    standalone: bool,
    /// Take the class and CPUs from a runtime config file of the original Caladan
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Workload {
    /// A cache that speaks memcached's text protocol
    Kv(kv::Args),
    /// A cache-sensitive service that makes its own requests
    Synthetic(synthetic::Args),
    /// A batch job that only computes
    Compute(batch::Args),
    /// A batch job that alternates computing with sweeping a large heap
    Phased(batch::PhasedArgs),
    /// A batch job that displaces the L2 cache
    StreamL2(batch::StreamArgs),
    /// A batch job that displaces the last-level cache and takes memory bandwidth
    StreamDram(batch::StreamArgs),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut builder = Builder::new().class(match args.workload {
        Workload::Kv(_) | Workload::Synthetic(_) => Class::Lc,
        _ => Class::Be,
    });
    if args.standalone {
        builder = builder.standalone();
    }
    if let Some(file) = args.config {
        builder = builder.config_file(file).map_err(Exit::bad_input)?;
    }
    let result = match args.workload {
        Workload::Kv(args) => kv::run(builder.name("kv"), args),
        Workload::Synthetic(args) => synthetic::run(builder.name("synthetic"), args),
        Workload::Compute(args) => batch::compute(builder.name("compute"), args),
        Workload::Phased(args) => batch::phased(builder.name("phased"), args),
        Workload::StreamL2(args) => batch::stream(builder.name("stream-l2"), Reach::L2, args),
        Workload::StreamDram(args) => batch::stream(builder.name("stream-dram"), Reach::Dram, args),
    };
    result.map_err(|error| {
        let invalid = error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|e| e.kind() == ErrorKind::InvalidInput);
        let settings = matches!(
            error.downcast_ref(),
            Some(cotenant_runtime::Error::Settings(_))
        );
        if invalid || settings {
            Exit::bad_input(format!("{error:#}"))
        } else {
            error
        }
    })
}

/// The caches of the CPUs that this process may use.
fn caches() -> std::io::Result<Caches> {
    Ok(Host::this().caches(&Thread::current().affinity()?))
}

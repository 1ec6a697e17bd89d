//! `cotenant attach` and `cotenant detach`.

use crate::output;
use crate::provisioning::Provisioning;
use crate::socket::{Socket, unexpected};
use cotenant_abi::protocol::{Reply, Request};
use cotenant_abi::target::Target;
use cotenant_base::printable;
use serde_json::json;
use std::path::PathBuf;

/// Manage programs that are running already
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    processes: Processes,
    #[command(flatten)]
    provisioning: Provisioning,
    #[command(flatten)]
    socket: Socket,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Processes {
    /// A process, with its threads and descendants
    #[arg(long, value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// All in a cgroup and below: its folder, or its path in /proc/PID/cgroup
    #[arg(long, value_name = "PATH")]
    cgroup: Option<String>,
    /// All in a systemd unit
    #[arg(long, value_name = "NAME")]
    unit: Option<String>,
}

/// Stop managing a task, and put it back as it was
#[derive(clap::Args)]
pub struct DetachArgs {
    /// Its name in `cotenant status`
    name: String,
    #[command(flatten)]
    socket: Socket,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// A folder may be named from the current one, which the daemon does not share.
fn cgroup(path: String) -> Target {
    let folder = std::fs::canonicalize(&path)
        .ok()
        .filter(|folder| folder.join("cgroup.procs").exists());
    Target::Cgroup(
        folder
            .filter(|folder| folder.to_str().is_some())
            .unwrap_or(PathBuf::from(path)),
    )
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Processes {
        pid,
        cgroup: path,
        unit,
    } = args.processes;
    let target = pid
        .map(Target::Pid)
        .or(path.map(cgroup))
        .or(unit.map(Target::Unit));
    let target = target.expect("clap demands one");
    let request = Request::Attach {
        spec: args.provisioning.spec()?,
        name: args.provisioning.name,
        target: target.clone(),
        reply_counter: args.provisioning.reply_counter,
    };
    let Reply::Admitted { name, cpus, .. } = args.socket.ask(&request)? else {
        return Err(unexpected());
    };
    let waiting = cpus == 0;
    output::report(
        args.json,
        &json!({ "version": 1, "name": name, "waiting": waiting }),
        || {
            let note = if waiting {
                " It is waiting for processes."
            } else {
                ""
            };
            format!(
                "Attached {target} as the task {}.{note}\n",
                printable(&name)
            )
        },
    )
}

pub fn detach(DetachArgs { name, socket, json }: DetachArgs) -> anyhow::Result<()> {
    let Reply::Detached { stays_idle } = socket.ask(&Request::Detach { name: name.clone() })?
    else {
        return Err(unexpected());
    };
    output::report(
        json,
        &json!({ "version": 1, "name": name, "stays_idle": stays_idle }),
        || {
            let note = if stays_idle {
                " It stays in the idle class, which only root can take it out of."
            } else {
                ""
            };
            format!("Detached {}.{note}\n", printable(&name))
        },
    )
}

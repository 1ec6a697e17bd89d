//! `cotenant partition`: a static split of the cache between LC and BE tasks.

mod apply;
mod plan;
pub mod profile;
mod remove;

use crate::Exit;
use cotenant_abi::client::default_state_dir;
use cotenant_host::resctrl::Resctrl;
use cotenant_host::{Host, Journal};
use std::path::{Path, PathBuf};

/// Split the cache between services and batch jobs
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Plan(plan::Args),
    Apply(apply::Args),
    Remove(remove::Args),
    Profile(profile::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    match args.command {
        Command::Plan(args) => plan::run(args),
        Command::Apply(args) => apply::run(args),
        Command::Remove(args) => remove::run(args),
        Command::Profile(args) => profile::run(args),
    }
}

/// The partition has a journal of its own, since a daemon undoes the main one when it starts.
pub fn journal_folder(state_dir: &Path) -> PathBuf {
    state_dir.join("partition")
}

#[derive(clap::Args)]
struct State {
    /// The state folder, whose `partition` holds the journal
    #[arg(long, value_name = "DIR", default_value_os_t = default_state_dir())]
    state_dir: PathBuf,
}

impl State {
    fn has_journal(&self) -> bool {
        Journal::exists_in(&journal_folder(&self.state_dir))
    }

    fn journal(&self) -> anyhow::Result<Journal> {
        // So that the folder has the mode that a daemon's socket needs, whatever the umask.
        if !self.state_dir.exists() {
            Journal::open(Host::this(), &self.state_dir)?;
        }
        let folder = journal_folder(&self.state_dir);
        Ok(Journal::open(Host::this(), &folder)?)
    }
}

#[derive(clap::Args)]
struct Sysroot {
    /// Use the sys/fs/resctrl under this folder, or the folder itself if it is a resctrl tree
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
}

impl Sysroot {
    fn open(&self) -> anyhow::Result<Resctrl> {
        Ok(match &self.sysroot {
            None => Resctrl::open(&Host::this())?,
            Some(root) if !root.is_dir() => {
                return Err(Exit::bad_input(format!("{root:?} is not a folder")));
            }
            Some(root) if root.join("info").is_dir() => Resctrl::at(root)?,
            Some(root) => Resctrl::open(&Host::at(root))?,
        })
    }
}

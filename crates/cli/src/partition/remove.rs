//! `cotenant partition remove`.

use super::{State, Sysroot};
use crate::output;
use cotenant_host::resctrl::{BE_GROUP, Error, LC_GROUP};
use serde_json::json;

/// Remove the groups that `apply` made, which gives their members the whole cache again
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sysroot: Sysroot,
    #[command(flatten)]
    state: State,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let is_this_host = args.sysroot.sysroot.is_none();
    let mut lack = String::new();
    let resctrl = match args.sysroot.open() {
        Err(why) if is_this_host && matches!(why.downcast_ref(), Some(Error::Missing(_))) => {
            lack = format!(": {why}");
            None
        }
        opened => Some(opened?),
    };
    let mut removed = 0;
    if let Some(resctrl) = resctrl {
        let has_groups = resctrl.has_group(LC_GROUP) || resctrl.has_group(BE_GROUP);
        if has_groups || args.state.has_journal() {
            removed += resctrl.remove(&args.state.journal()?)?;
        }
    }
    // What is left was applied under a --sysroot. One that is named limits the removal to itself.
    if is_this_host && args.state.has_journal() {
        let restored = args.state.journal()?.restore()?;
        let failures = restored.failures.join("\n");
        anyhow::ensure!(failures.is_empty(), "{failures}");
        removed += restored.undone;
    }
    let report = json!({ "version": 1, "removed": removed });
    output::report(args.json, &report, || match removed {
        0 => format!("There is no partition to remove{lack}.\n"),
        _ => format!("Removed {removed} group(s).\n"),
    })
}

//! `cotenant partition plan`, and the report that `apply` shares with it.

use super::Sysroot;
use crate::{Exit, output};
use cotenant_base::printable;
use cotenant_experiment::Table;
use cotenant_host::resctrl::{BE_GROUP, Error, LC_GROUP, Part, Plan, Resctrl};
use serde_json::{Value, json};
use std::fmt::Write;

/// Show a split that gives the low ways to services and the rest to batch jobs, and change nothing
#[derive(clap::Args)]
#[group(id = "plan")]
pub struct Args {
    /// How many ways of each cache the services get
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    lc_ways: i64,
    #[command(flatten)]
    sysroot: Sysroot,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Args {
    pub(super) fn plan(&self) -> anyhow::Result<(Resctrl, Plan)> {
        let (resctrl, asked) = (self.sysroot.open()?.for_partition(), self.lc_ways);
        let range = resctrl.lc_ways()?;
        let Some(ways) = u8::try_from(asked).ok().filter(|n| range.contains(n)) else {
            return Err(Exit::bad_input(Error::Ways { asked, range }));
        };
        let plan = resctrl.plan(ways)?;
        Ok((resctrl, plan))
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (_, plan) = args.plan()?;
    output::report(args.json, &report(&plan), || {
        describe(&plan) + "\nNothing was changed. `cotenant partition apply` makes these groups.\n"
    })
}

pub(super) fn report(plan: &Plan) -> Value {
    let domains = plan.domains.iter().map(|domain| {
        json!({
            "id": domain.id,
            "bytes_per_way": domain.bytes_per_way,
            "lc_mib": plan.lc.mib(domain),
            "be_mib": plan.be.mib(domain),
        })
    });
    json!({
        "version": 1,
        "cache": plan.cache,
        "lc": plan.lc.schemata,
        "be": plan.be.schemata,
        "lc_ways": plan.lc.ways(),
        "be_ways": plan.be.ways(),
        "domains": Vec::from_iter(domains),
        "warnings": plan.warnings,
    })
}

pub(super) fn describe(plan: &Plan) -> String {
    let mut table = Table::new([plan.cache, "LC", "BE"]);
    for domain in &plan.domains {
        let size = |part: &Part| match part.mib(domain) {
            Some(mib) => format!("{mib:.2} MiB"),
            None => "unknown".into(),
        };
        table.row([domain.id.to_string(), size(&plan.lc), size(&plan.be)]);
    }
    let mut text = format!(
        "In each {} cache, LC tasks get {} way(s) and BE tasks {}.\n\n{table}",
        plan.cache,
        plan.lc.ways(),
        plan.be.ways()
    );
    for (group, part) in [(LC_GROUP, &plan.lc), (BE_GROUP, &plan.be)] {
        let _ = writeln!(text, "\n{group}/schemata:");
        for line in part.schemata.lines() {
            let _ = writeln!(text, "  {line}");
        }
    }
    text += "\nWhatever is in neither group keeps the ways that it has.\n";
    for warning in &plan.warnings {
        let _ = writeln!(text, "Warning: {}.", printable(warning));
    }
    text
}

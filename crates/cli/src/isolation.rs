//! The tables of `cotenant status` that tell of cache ways, clocks, quotas and confinement.

use cotenant_abi::isolation::IsolationStatus;
use cotenant_base::printable;
use cotenant_experiment::Table;

fn cell<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or("-".into(), show)
}

pub fn describe(status: &IsolationStatus) -> String {
    let mut text = String::new();
    if !status.groups.is_empty() {
        let heading = [
            "CACHE GROUP",
            "WAYS",
            "LIMIT",
            "IN CACHE",
            "BANDWIDTH",
            "TASKS",
        ];
        let mut table = Table::new(heading);
        for group in &status.groups {
            table.row([
                group.name.clone(),
                (group.ways).map_or("all".into(), |it| format!("{} ({it:x})", it.count_ones())),
                cell(group.bandwidth_percent, |percent| format!("{percent}%")),
                cell(group.occupancy, |it| {
                    format!("{:.1} MiB", it as f64 / f64::from(1 << 20))
                }),
                cell(group.bandwidth, |it| format!("{:.2} GB/s", it as f64 / 1e9)),
                group.tasks.join(", "),
            ]);
        }
        text += &format!("\n{table}");
    }
    if !status.tasks.is_empty() {
        let mut table = Table::new(["ISOLATED", "CPUS", "CLOCK", "QUOTA"]);
        for task in &status.tasks {
            table.row([
                task.name.clone(),
                cell(task.cpus, |cpus| cpus.to_string()),
                cell(task.mhz, |mhz| format!("{mhz} MHz")),
                cell(task.quota, |cpus| format!("{cpus} CPU(s)")),
            ]);
        }
        text += &format!("\n{table}");
    }
    for missing in &status.missing {
        text += &format!("\nnote: {}\n", printable(missing));
    }
    text
}

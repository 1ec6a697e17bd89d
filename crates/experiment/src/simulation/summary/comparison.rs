//! The tables of a comparison.

use super::{LOWER_BOUND, Section, Sheet, Tail, batch_work, priority_work, services};
use crate::simulation::{ArmResults, Axis, Compared, Point, Quantity};
use crate::unit::Unit;
use cotenant_sim::Outcome;

impl Compared {
    pub(in crate::simulation) fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        (self.arms.iter()).flat_map(|arm| arm.points.iter().map(|point| &point.outcome))
    }

    /// What [`Tail::of`] stands for here, or `None` if there is no service.
    pub(in crate::simulation) fn tail_title(&self) -> Option<&'static str> {
        match self
            .outcomes()
            .map(|outcome| services(outcome).len())
            .max()?
        {
            0 => None,
            1 => Some("p99.9 latency"),
            _ => Some("p99.9 latency of the worst service"),
        }
    }

    /// What [`batch_work`] stands for, or `None` if there is no batch job.
    pub(in crate::simulation) fn work_title(&self) -> Option<&'static str> {
        (self.outcomes().find_map(batch_work)).map(|_| "batch work, in CPUs' worth")
    }

    /// The same for [`priority_work`].
    pub(in crate::simulation) fn priority_title(&self) -> Option<&'static str> {
        (self.outcomes().find_map(priority_work)).map(|_| "high-priority work, in CPUs' worth")
    }
}

/// Whether the arm ignores the axis.
pub(in crate::simulation) fn is_fixed(arm: &ArmResults) -> bool {
    matches!(&arm.points[..], [point] if point.label.is_empty())
}

/// A point for each value of the axis. There are none if no arm follows one.
pub(in crate::simulation) fn settings(compared: &Compared) -> &[Point] {
    let following = compared.arms.iter().filter(|arm| !is_fixed(arm));
    let longest = following.max_by_key(|arm| arm.points.len());
    longest.map_or(&[], |arm| &arm.points)
}

/// The setting's name, with its unit where the values do not show it.
pub(in crate::simulation) fn axis_title(axis: &Axis) -> String {
    match axis.quantity {
        Quantity::Rate => format!("{}, in requests a second", axis.key),
        Quantity::LoadFactor => format!("{}, as a multiple of the scenario's", axis.key),
        _ => axis.key.clone(),
    }
}

impl Section {
    pub fn of_comparison(compared: &Compared) -> Self {
        let mut notes = Vec::new();
        let sheets = match &compared.axis {
            Some(axis) if !settings(compared).is_empty() => {
                let tails = (compared.tail_title())
                    .map(|title| by_setting(compared, axis, title, |it| Tail::of(it).show()));
                let work = (compared.work_title())
                    .map(|title| by_setting(compared, axis, title, |it| show(batch_work(it))));
                let priority = (compared.priority_title())
                    .map(|title| by_setting(compared, axis, title, |it| show(priority_work(it))));
                notes.extend(speedups(compared));
                tails.into_iter().chain(priority).chain(work).collect()
            }
            _ => {
                if compared
                    .outcomes()
                    .any(|outcome| services(outcome).len() > 1)
                {
                    notes.push("Latency is the worst service's. The rest are totals.".into());
                }
                vec![by_arm(compared)]
            }
        };
        if compared
            .outcomes()
            .any(|outcome| Tail::of(outcome).at_least)
        {
            notes.push(LOWER_BOUND.into());
        }
        Self { sheets, notes }
    }
}

fn show(work: Option<f64>) -> String {
    work.map_or("-".into(), |work| format!("{work:.2}"))
}

/// A sentence on each arm's high-priority work, against the first arm's.
fn speedups(compared: &Compared) -> impl Iterator<Item = String> {
    compared.arms.iter().skip(1).filter_map(|arm| {
        let first = &compared.arms[0];
        let ratio = |(ours, theirs): (&Point, &Point)| {
            let ratio = priority_work(&ours.outcome)? / priority_work(&theirs.outcome)?;
            (ratio.is_finite() && ours.label == theirs.label).then_some(ratio)
        };
        let ratios: Vec<_> = arm
            .points
            .iter()
            .zip(&first.points)
            .filter_map(ratio)
            .collect();
        let most = ratios.iter().copied().reduce(f64::max)?;
        let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
        Some(format!(
            "High-priority work, {} against {}: {mean:.2}× on average, and up to {most:.2}×.",
            arm.name, first.name
        ))
    })
}

/// A row for each value of the axis, and a column for each arm.
fn by_setting(
    compared: &Compared,
    axis: &Axis,
    title: &str,
    cell: fn(&Outcome) -> String,
) -> Sheet {
    let mut heading = vec![axis.key.clone()];
    heading.extend(compared.arms.iter().map(|arm| {
        let fixed = if is_fixed(arm) { " (fixed)" } else { "" };
        format!("{}{fixed}", arm.name)
    }));
    let mut rows = vec![heading];
    for (index, setting) in settings(compared).iter().enumerate() {
        let mut row = vec![setting.label.clone()];
        row.extend(compared.arms.iter().map(|arm| {
            let point = arm.points.get(if is_fixed(arm) { 0 } else { index });
            point.map_or("-".into(), |point| cell(&point.outcome))
        }));
        rows.push(row);
    }
    Sheet {
        caption: title.into(),
        rows,
    }
}

/// A row for each arm.
fn by_arm(compared: &Compared) -> Sheet {
    let (serves, works) = (
        compared.tail_title().is_some(),
        compared.work_title().is_some(),
    );
    let mut heading = vec!["arm"];
    if serves {
        heading.extend(["p50", "p99.9", "worst window", "answered", "service CPUs"]);
    }
    let has_priority = compared.priority_title().is_some();
    if has_priority {
        heading.push("high-priority CPUs' worth");
    }
    if works {
        heading.push("batch CPUs' worth");
    }
    let mut rows = vec![heading.into_iter().map(String::from).collect()];
    for arm in &compared.arms {
        let Some(Point { outcome, .. }) = arm.points.first() else {
            continue;
        };
        let mut row = vec![arm.name.clone()];
        if serves {
            let tasks = services(outcome);
            let answered = tasks.iter().fold(0.0, |sum, task| sum + task.throughput);
            row.extend([
                Tail::worst(&tasks, |task| task.latency.p50_us).show(),
                Tail::of(outcome).show(),
                Tail::worst(&tasks, |task| task.latency.worst_window_p999_us).show(),
                format!("{}/s", Unit::Rate.show(answered)),
                format!("{:.2}", tasks.iter().fold(0.0, |sum, task| sum + task.cpus)),
            ]);
        }
        if has_priority {
            row.push(show(priority_work(outcome)));
        }
        if works {
            row.push(show(batch_work(outcome)));
        }
        rows.push(row);
    }
    Sheet {
        caption: String::new(),
        rows,
    }
}

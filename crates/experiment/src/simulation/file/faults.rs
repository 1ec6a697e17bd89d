//! The `[[fault]]` tables.

use super::keys;
use super::quantities::{Read, choice, number, span};
use super::trial::trial;
use cotenant_base::Nanos;
use cotenant_base::toml_file::{Reader, Section, Table, Value, values};
use cotenant_sim::{Fault, Machine, Trouble};

const MAX_FAULTS: usize = 100;
const USUAL_BURST: Nanos = Nanos::from_millis(100);

pub(super) fn read(reader: &mut Reader<'_>, top: &Table<'_>, on: Option<&Machine>) -> Vec<Fault> {
    let sections = reader.sections(top, "fault");
    if let Some(extra) = sections.get(MAX_FAULTS) {
        let why = format!("this fault passes the limit of {MAX_FAULTS}; remove some");
        reader.error(extra.lines.start, why);
    }
    let sections = sections.into_iter().take(MAX_FAULTS);
    sections
        .filter_map(|section| fault(reader, section, on))
        .collect()
}

fn fault(reader: &mut Reader<'_>, section: Section<'_, '_>, on: Option<&Machine>) -> Option<Fault> {
    let Section { lines, table } = section;
    reader.check_keys(table, &keys::FAULT);
    let (start, stop) = period(reader, table);
    let offline = reader.get(table, "offline", values::cpus);
    let samples = reader.get(table, "samples", samples);
    let factor = reader.get(table, "stranger", number(1.0..=100.0));
    let burst = reader.get(table, "burst", |value| {
        match table.contains_key("stranger") {
            true => span(value),
            false => Err("only a `stranger` has bursts; add one, or remove this".into()),
        }
    });
    let burst = burst.unwrap_or(USUAL_BURST);
    if reader.has_error_in(lines.clone()) {
        return None;
    }
    let stranger = factor.map(|factor| Trouble::Stranger { factor, burst });
    let troubles = [offline.map(Trouble::Offline), samples, stranger];
    let [trouble] = Vec::from_iter(troubles.into_iter().flatten())[..] else {
        let why = "give this fault one of `offline`, `samples` and `stranger`";
        reader.error(lines.start, why);
        return None;
    };
    let fault = Fault::new(trouble, start, stop);
    let verdict = trial(on?, |run| run.faults.push(fault));
    verdict
        .map(|()| fault)
        .map_err(|why| reader.error(lines.start, why))
        .ok()
}

fn samples(value: &Value<'_>) -> Read<Trouble> {
    choice(
        value,
        &[
            ("late", Trouble::LateSamples),
            ("absurd", Trouble::AbsurdSamples),
        ],
    )
}

/// A table's `start` and `stop`.
pub(super) fn period(reader: &mut Reader<'_>, table: &Table<'_>) -> (Nanos, Nanos) {
    let start = reader
        .get(table, "start", values::duration)
        .unwrap_or(Nanos::ZERO);
    let stop = reader.get(table, "stop", |value| match values::duration(value)? {
        stop if stop > start => Ok(stop),
        _ => Err(format!("write a time after the start, which is {start}")),
    });
    (start, stop.unwrap_or(Nanos::NEVER))
}

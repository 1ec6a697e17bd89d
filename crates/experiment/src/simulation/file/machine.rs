//! The `[machine]` table.

use super::keys;
use super::quantities::{count, frequency, mechanism, number, optional, size, update};
use super::trial::trial;
use cotenant_base::MAX_CPUS;
use cotenant_base::toml_file::{Reader, Table, values};
use cotenant_sim::Machine;

/// The machine, unless there is something wrong with it.
pub(super) fn read(reader: &mut Reader<'_>, top: &Table<'_>) -> Option<Machine> {
    let Some(line) = reader.line_of(top, "machine") else {
        return Some(Machine::default());
    };
    let Some(table) = top.get("machine")?.get_ref().as_table() else {
        reader.error(
            line,
            "write [machine], with one bracket, above the machine's keys",
        );
        return None;
    };
    reader.check_keys(table, &keys::MACHINE);
    let machine = fields(reader, table);
    let last = table
        .keys()
        .map(|key| reader.line_at(key.span().start))
        .max();
    if reader.has_error_in(line..last.unwrap_or(line).max(line) + 1) {
        return None;
    }
    if let Some(cpus) = machine
        .cpus
        .filter(|_| table["cpus"].get_ref().is_integer())
    {
        let what =
            format!("`cpus = {cpus}` is the one CPU numbered {cpus}; for a count, set `cores`");
        reader.note(table, "cpus", what);
    }
    let verdict = trial(&machine, |_| ());
    verdict
        .map(|()| machine)
        .map_err(|why| reader.error(line, why))
        .ok()
}

fn fields(reader: &mut Reader<'_>, table: &Table<'_>) -> Machine {
    let mut machine = Machine::default();
    for (key, field, most) in [
        ("nodes", &mut machine.nodes, 64),
        ("cores", &mut machine.cores, MAX_CPUS as u32),
        ("threads", &mut machine.threads, 8),
        ("caches", &mut machine.caches, MAX_CPUS as u32),
        ("cache_ways", &mut machine.cache_ways, 32),
    ] {
        update(field, reader.get(table, key, count(1..=most)));
    }
    for (key, field, most) in [
        ("remote_latency", &mut machine.remote_latency, 100.0),
        ("smt_throughput", &mut machine.smt_throughput, 2.0),
    ] {
        update(field, reader.get(table, key, number(1.0..=most)));
    }
    for (key, field) in [
        ("wake", &mut machine.wake),
        ("preempt", &mut machine.preempt),
        ("refill", &mut machine.refill),
    ] {
        update(field, reader.get(table, key, values::duration));
    }
    for (key, field) in [
        ("counters", &mut machine.counters),
        ("bandwidth_limits", &mut machine.bandwidth_limits),
    ] {
        update(field, reader.get(table, key, values::switch));
    }
    machine.cpus = reader.get(table, "cpus", values::cpus);
    update(
        &mut machine.cache_size,
        reader.get(table, "cache_size", size),
    );
    update(
        &mut machine.bandwidth,
        reader.get(table, "bandwidth", values::bandwidth),
    );
    update(
        &mut machine.frequency,
        reader.get(table, "frequency", frequency),
    );
    update(
        &mut machine.min_frequency,
        reader.get(table, "min_frequency", optional(frequency)),
    );
    update(
        &mut machine.mechanism,
        reader.get(table, "mechanism", mechanism),
    );
    machine
}

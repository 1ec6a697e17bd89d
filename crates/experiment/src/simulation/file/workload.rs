//! The keys that say what a task does, and its `[[task.phase]]` tables.

use super::keys;
use super::quantities::{Read, choice, factor, label, number, or_zero, size, span, timed, update};
use cotenant_base::toml_file::{Reader, Section, Table, Value, values};
use cotenant_sim::{Length, Phase, Profile, Service, Workload, paper};

/// The workload, and its name if it is one of the paper's.
pub(super) fn read(reader: &mut Reader<'_>, table: &Table<'_>) -> (Option<&'static str>, Workload) {
    let names: Vec<_> = paper::WORKLOADS.iter().map(|name| (*name, *name)).collect();
    let name = reader.get(table, "workload", |value| choice(value, &names));
    let plain = || Workload::steady(None, Profile::default());
    let mut workload = name.and_then(paper::workload).unwrap_or_else(plain);
    let mut profiles: Vec<_> = (workload.phases.iter_mut())
        .map(|phase| &mut phase.profile)
        .collect();
    override_profiles(reader, table, &mut profiles);
    workload.service = reader.get(table, "service", service).or(workload.service);

    let usual = workload.phases[0].profile;
    let sections = reader.sections(table, "task.phase").into_iter().zip(1..);
    let phases = sections.filter_map(|(section, number)| phase(reader, section, number, usual));
    let phases: Vec<_> = phases.collect();
    if !phases.is_empty() {
        workload.phases = phases;
    }
    if let Some(speedup) = reader.get(table, "phase_speedup", factor) {
        for phase in &mut workload.phases {
            if let Length::Time(length) | Length::Work(length) = &mut phase.length {
                length.0 = (length.0 as f64 / speedup).ceil() as u64;
            }
        }
    }
    (name, workload)
}

fn override_profiles(reader: &mut Reader<'_>, table: &Table<'_>, profiles: &mut [&mut Profile]) {
    let memory_bound = reader.get(table, "memory_bound", number(0.0..=1.0));
    let bandwidth = reader.get(table, "bandwidth", or_zero(values::bandwidth));
    let cache = reader.get(table, "cache", or_zero(size));
    let hot = reader.get(table, "hot", or_zero(size));
    let uncached_misses = reader.get(table, "uncached_misses", number(1.0..=100.0));
    let sibling_pressure = reader.get(table, "sibling_pressure", number(0.0..=100.0));
    for profile in profiles {
        update(&mut profile.memory_bound, memory_bound);
        update(&mut profile.bandwidth, bandwidth);
        update(&mut profile.cache, cache);
        profile.hot = hot.or(profile.hot);
        update(&mut profile.uncached_misses, uncached_misses);
        update(&mut profile.sibling_pressure, sibling_pressure);
    }
}

fn phase(
    reader: &mut Reader<'_>,
    Section { lines, table }: Section<'_, '_>,
    number: usize,
    mut profile: Profile,
) -> Option<Phase> {
    reader.check_keys(table, &keys::PHASE);
    override_profiles(reader, table, &mut [&mut profile]);
    let name = reader
        .get(table, "name", label)
        .unwrap_or(format!("phase {number}"));
    let productive = reader.get(table, "productive", values::switch);
    let time = reader.get(table, "duration", span).map(Length::Time);
    let length = time.xor(reader.get(table, "work", span).map(Length::Work));
    if length.is_none() && !reader.has_error_in(lines.clone()) {
        reader.error(
            lines.start,
            "give this phase either a `duration` or an amount of `work`",
        );
    }
    let mut phase = Phase::new(&name, length?, profile);
    update(&mut phase.productive, productive);
    Some(phase)
}

fn service(value: &Value<'_>) -> Read<Service> {
    const MIX: &str = "[[\"35us\", 0.99], [\"250us\", 0.01]]";
    let Some(table) = value.as_table() else {
        return span(value).map(Service::Constant);
    };
    let mut entries: Vec<_> = (table.iter())
        .map(|(key, value)| (key.get_ref().as_ref(), value.get_ref()))
        .collect();
    entries.sort_by_key(|(key, _)| *key);
    match entries[..] {
        [("constant", time)] => span(time).map(Service::Constant),
        [("exponential", mean)] => span(mean).map(Service::Exponential),
        [("median", median), ("p999", p999)] => match (span(median)?, span(p999)?) {
            (median, p999) if median <= p999 => Ok(Service::LogNormal { median, p999 }),
            _ => Err("`p999` is below `median`; raise it".into()),
        },
        [("mix", times)] => timed(times, MIX, number(0.0..=1e9)).map(Service::Mix),
        _ => Err(format!(
            "write {{ constant = TIME }}, {{ exponential = MEAN }}, {{ median = TIME, p999 = TIME }} \
             or {{ mix = {MIX} }}"
        )),
    }
}

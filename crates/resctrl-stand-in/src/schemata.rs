//! Showing and checking a `schemata` file, after `ctrlmondata.c`.

use crate::hardware::{Hardware, Kind, Resource};
use std::collections::BTreeMap;

/// By resource and domain.
pub type Values = BTreeMap<(&'static str, u32), u64>;

fn lines(hardware: &Hardware, cell: impl Fn(&Resource, u32) -> String) -> String {
    let names = hardware.resources.iter().map(|other| other.name.len());
    let width = names.max().unwrap_or(0);
    let line = |resource: &Resource| {
        let cells = (hardware.domains.iter()).map(|id| format!("{id}={}", cell(resource, *id)));
        let cells = Vec::from_iter(cells).join(";");
        format!("{:>width$}:{cells}\n", resource.name)
    };
    hardware.resources.iter().map(line).collect()
}

/// Masks are padded with zeros and limits with spaces, to one width.
pub fn show(hardware: &Hardware, values: &Values) -> String {
    let digits = |resource: &Resource| match resource.kind {
        Kind::Cache { .. } => resource.default.count_ones().div_ceil(4) as usize,
        Kind::Bandwidth { linear, .. } => 4 - usize::from(linear),
    };
    let width = hardware.resources.iter().map(digits).max().unwrap_or(0);
    lines(hardware, |resource, id| {
        let value = values[&(resource.name, id)];
        match resource.kind {
            Kind::Cache { .. } => format!("{value:0width$x}"),
            Kind::Bandwidth { .. } => format!("{value:width$}"),
        }
    })
}

pub fn show_sizes(hardware: &Hardware, values: &Values) -> String {
    lines(hardware, |resource, id| {
        let value = values[&(resource.name, id)];
        match resource.kind {
            Kind::Cache { way_bytes, .. } => way_bytes * u64::from(value.count_ones()),
            Kind::Bandwidth { .. } => value,
        }
        .to_string()
    })
}

/// The values that a write names, or the text for `last_cmd_status`, which Linux sometimes omits.
pub fn parse(hardware: &Hardware, text: &str) -> Result<Values, String> {
    let mut staged = Values::new();
    for line in text.strip_suffix('\n').ok_or("")?.split('\n') {
        let (name, domains) = line.split_once(':').ok_or("Missing ':'")?;
        let name = name.trim();
        if domains.is_empty() {
            return Err(format!("Missing '{name}' value"));
        }
        let resource = (hardware.resources.iter())
            .find(|resource| resource.name == name)
            .ok_or(format!("Unknown or unsupported resource name '{name}'"))?;
        for domain in domains.split_terminator(';') {
            let (id, value) = (domain.split_once('='))
                .and_then(|(id, value)| Some((id.parse().ok()?, value.trim())))
                .ok_or("Missing '=' or non-numeric domain")?;
            if !hardware.domains.contains(&id) {
                return Err(String::new());
            }
            if staged.contains_key(&(resource.name, id)) {
                return Err(format!("Duplicate domain {id}"));
            }
            let step = match resource.kind {
                Kind::Cache { .. } => 1,
                Kind::Bandwidth { .. } => hardware.true_step,
            };
            let value = validate(resource, value)?.next_multiple_of(step);
            staged.insert((resource.name, id), value);
        }
    }
    Ok(staged)
}

fn validate(resource: &Resource, text: &str) -> Result<u64, String> {
    match resource.kind {
        Kind::Cache {
            min_bits, sparse, ..
        } => {
            let mask = u64::from_str_radix(text.trim_start_matches("0x"), 16)
                .map_err(|_| format!("Non-hex character in the mask {text}"))?;
            let run = first_run(mask);
            if mask > resource.default || mask == 0 && min_bits > 0 {
                Err("Mask out of range".into())
            } else if run != mask && !sparse {
                Err(format!("The mask {mask:x} has non-consecutive 1-bits"))
            } else if run.count_ones() < min_bits {
                Err(format!("Need at least {min_bits} bits in the mask"))
            } else {
                Ok(mask)
            }
        }
        Kind::Bandwidth {
            min,
            granularity,
            software,
            ..
        } => {
            let max = resource.default;
            let value: u32 =
                (text.parse()).map_err(|_| format!("Non-decimal digit in MB value {text}"))?;
            match software || (min..=max).contains(&value.into()) {
                true => Ok(u64::from(value).next_multiple_of(granularity) & u64::from(u32::MAX)),
                false => Err(format!("MB value {value} out of range [{min},{max}]")),
            }
        }
    }
}

/// The lowest run of set bits.
pub fn first_run(mask: u64) -> u64 {
    mask & !mask.wrapping_add(mask & mask.wrapping_neg())
}

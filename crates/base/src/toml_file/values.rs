//! Reading one value. A number means the same with quotes as without.

use super::Value;
use crate::{Class, CpuSet, MAX_CPUS, Nanos, Share, closest};
use crate::{parse_bandwidth, parse_duration};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A single value as text, or else a request for `wanted`.
pub fn scalar(value: &Value<'_>, wanted: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(|number| number.to_string())
            .map_err(|_| format!("{number} is too large")),
        Value::Float(number) => Ok(number.as_str().into()),
        Value::Boolean(switch) => Ok(switch.to_string()),
        other => Err(format!("write {wanted}, not a TOML {}", other.type_str())),
    }
}

/// What `parse` makes of a single value.
pub fn parsed<T, E: Display>(
    value: &Value<'_>,
    wanted: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, String> {
    parse(&scalar(value, wanted)?).map_err(|why| why.to_string())
}

/// A ratio of service times, or `"off"`.
pub fn slowdown(value: &Value<'_>) -> Result<crate::Slowdown, String> {
    parsed(value, "a ratio, such as 1.25, or \"off\"", str::parse)
}

/// Says that `text` is none of `words`.
pub fn unknown(text: &str, wanted: &str, words: &[&str]) -> String {
    match closest(text, words.iter().copied()) {
        Some(word) => format!("{text:?} is not {wanted}; did you mean {word:?}?"),
        None => format!("{text:?} is not {wanted}"),
    }
}

/// True or false.
pub fn switch(value: &Value<'_>) -> Result<bool, String> {
    const WANTED: &str = "true or false";
    parsed(value, WANTED, |text| {
        let switch = text.to_ascii_lowercase().parse();
        switch.map_err(|_| unknown(text, WANTED, &["true", "false"]))
    })
}

/// A whole number from 0.
pub fn whole(value: &Value<'_>) -> Result<u32, String> {
    const WANTED: &str = "a whole number, such as 1";
    parsed(value, WANTED, |text| {
        let number = text.strip_suffix(".0").unwrap_or(text).parse();
        number.map_err(|_| unknown(text, WANTED, &[]))
    })
}

/// A number of whole CPUs.
pub fn guarantee(value: &Value<'_>) -> Result<u32, String> {
    match whole(value)? {
        cpus if cpus as usize <= MAX_CPUS => Ok(cpus),
        cpus => Err(format!("{cpus} is past the limit of {MAX_CPUS} CPUs")),
    }
}

/// A number of CPUs that may have a fraction.
pub fn share(value: &Value<'_>) -> Result<Share, String> {
    parsed(value, "a number of CPUs, such as 2 or 0.5", str::parse)
}

/// A time with its unit.
pub fn duration(value: &Value<'_>) -> Result<Nanos, String> {
    parsed(value, "a duration, such as \"10us\"", parse_duration).map(Nanos::from)
}

/// Bytes a second.
pub fn bandwidth(value: &Value<'_>) -> Result<u64, String> {
    parsed(value, "a bandwidth, such as \"25GB/s\"", parse_bandwidth)
}

/// A task's class.
pub fn class(value: &Value<'_>) -> Result<Class, String> {
    const WANTED: &str = "\"lc\" (latency-critical) or \"be\" (best-effort)";
    parsed(value, WANTED, |text| {
        let class = text.parse();
        class.map_err(|_| unknown(text, WANTED, &["lc", "be"]))
    })
}

/// The CPUs to manage, of which there is at least one.
pub fn cpus(value: &Value<'_>) -> Result<CpuSet, String> {
    let list = |value: &Value<'_>| parsed(value, "a list such as \"0-3,8\"", str::parse);
    let cpus = match value.as_array() {
        None => list(value)?,
        Some(items) => items.iter().try_fold(CpuSet::EMPTY, |all, item| {
            list(item.get_ref()).map(|cpus| all | cpus)
        })?,
    };
    match cpus.is_empty() {
        true => Err("the list is empty; leave the key out to manage all CPUs".into()),
        false => Ok(cpus),
    }
}

/// The name of something, which for a user or a group may be a number.
pub fn name(value: &Value<'_>) -> Result<String, String> {
    const WANTED: &str = "text in quotes";
    match scalar(value, WANTED)? {
        _ if value.is_bool() => Err(format!("write {WANTED}, not true or false")),
        text if text.is_empty() => Err("it is empty; fill it in, or leave the key out".into()),
        text if text.contains(char::is_control) => Err(format!(
            "{text:?} has a control character; use single quotes to keep a backslash"
        )),
        text => Ok(text),
    }
}

/// A path, taken from `folder` if it is relative.
pub fn path(value: &Value<'_>, folder: &Path) -> Result<PathBuf, String> {
    match name(value)? {
        text if text.starts_with(['~', '$']) => Err(format!(
            "~ and $VARIABLES are not expanded; write {text:?} in full"
        )),
        text => Ok(folder.join(text).components().collect()),
    }
}

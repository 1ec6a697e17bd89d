//! What `cotenant explain` reports.

use cotenant_base::{CpuId, Nanos, NodeId};
use serde::{Deserialize, Serialize};

/// The daemon's recent decisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// Whether it only decides and reports, so that none of them was carried out.
    pub observing: bool,
    /// In the order of the latest decision in each, oldest first.
    pub decisions: Vec<Entry>,
    /// How many more entries there was no room for.
    pub omitted: usize,
}

/// Like decisions about the same tasks. All but `count` and `span_us` describe the latest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// How long ago it was made.
    pub ago_us: f64,
    /// How many there were.
    pub count: u64,
    /// The time from the first to the latest.
    pub span_us: f64,
    /// What was decided, such as `granted`.
    pub kind: String,
    /// The task that it is about, and then any other that it names.
    pub tasks: Vec<Party>,
    /// The CPU, if it is about one.
    pub cpu: Option<CpuId>,
    /// The NUMA node, if it is about one.
    pub node: Option<NodeId>,
    /// What caused it, such as `queueing_delay`.
    pub signal: String,
    /// What that read, unless it is an event and no quantity.
    pub value: Option<f64>,
    /// What that was compared with.
    pub threshold: Option<f64>,
    /// The unit of both, such as `us`.
    pub unit: Option<String>,
    /// All of it, for a person.
    pub sentence: String,
}

/// A task that a decision names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Party {
    /// Its name, unless the daemon has forgotten it.
    pub name: Option<String>,
    /// Whether it has left. Another task may have its name by now.
    pub gone: bool,
}

/// A time in about three digits, such as "25 µs", "1.5 ms" or "12 min".
pub fn rounded(time: Nanos) -> String {
    const UNITS: [(f64, f64, &str); 5] = [
        (1.0, 999.5, "ns"),
        (1e3, 999.5, "µs"),
        (1e6, 999.5, "ms"),
        (1e9, 120.0, "s"),
        (60e9, 120.0, "min"),
    ];
    let nanos = time.0 as f64;
    let mut units = UNITS.into_iter();
    let fitting = units.find(|(size, most, _)| nanos / size < *most);
    let (size, _, unit) = fitting.unwrap_or((3600e9, 0.0, "h"));
    let number = nanos / size;
    let scale = match number {
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    format!("{} {unit}", (number * scale).round() / scale)
}

#[test]
fn a_time_is_rounded_to_three_digits_in_the_unit_that_suits_it() {
    for (nanos, text) in [
        (0, "0 ns"),
        (25_000, "25 µs"),
        (999_700, "1 ms"),
        (1_234_567, "1.23 ms"),
        (90_040_000_000, "90 s"),
        (750_000_000_000, "12.5 min"),
        (36_000_000_000_000, "10 h"),
    ] {
        assert_eq!(rounded(Nanos(nanos)), text);
    }
}

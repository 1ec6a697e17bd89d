//! Which processor this is, where sysfs does not name its events.

use super::text;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Processor {
    /// AMD's Zen 1 to 5.
    Zen(u8),
    /// Any other of AMD's or Hygon's.
    OtherAmd,
    Other,
}

impl Processor {
    pub fn read(root: &Path) -> Self {
        let info = text(root.join("proc/cpuinfo")).unwrap_or_default();
        let field = |name: &str| {
            let mut fields = info.lines().filter_map(|line| line.split_once(':'));
            Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
        };
        let number = |name| field(name).and_then(|value| value.parse::<u32>().ok());
        // As in `tools/perf/pmu-events/arch/x86/mapfile.csv`, whose later versions set Zen 6 apart.
        match (
            field("vendor_id"),
            number("cpu family").zip(number("model")),
        ) {
            (Some("AuthenticAMD"), Some(id)) => match id {
                (0x17, ..=0x2f) => Self::Zen(1),
                (0x17, _) => Self::Zen(2),
                (0x19, ..=0x0f | 0x20..=0x2f | 0x40..=0x5f) => Self::Zen(3),
                (0x19, _) => Self::Zen(4),
                (0x1a, ..=0x2f | 0x40..=0x4f | 0x60..=0x7f) => Self::Zen(5),
                _ => Self::OtherAmd,
            },
            (Some("AuthenticAMD" | "HygonGenuine"), _) => Self::OtherAmd,
            _ => Self::Other,
        }
    }
}

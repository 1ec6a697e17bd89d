//! The processors that can be stood in for.

/// A processor, with the options that resctrl was mounted with.
#[derive(Clone, Debug)]
pub struct Hardware {
    pub(crate) domains: Vec<u32>,
    pub(crate) resources: Vec<Resource>,
    pub(crate) monitoring_ids: usize,
    pub(crate) true_step: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resource {
    pub name: &'static str,
    pub classes: usize,
    /// The full mask, or no limit.
    pub default: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Cache {
        way_bytes: u64,
        min_bits: u32,
        shareable: u64,
        sparse: bool,
    },
    Bandwidth {
        min: u64,
        granularity: u64,
        linear: bool,
        /// Whether Linux itself steers towards a number of MB/s.
        software: bool,
    },
}

const INTEL_L3: Resource = Resource {
    name: "L3",
    classes: 16,
    default: 0x7ff,
    kind: Kind::Cache {
        way_bytes: 2 << 20,
        min_bits: 1,
        shareable: 0x600,
        sparse: false,
    },
};

const fn intel_mb(software: bool) -> Resource {
    Resource {
        name: "MB",
        classes: 8,
        default: if software { u32::MAX as u64 } else { 100 },
        kind: Kind::Bandwidth {
            min: 10,
            granularity: 10,
            linear: true,
            software,
        },
    }
}

impl Hardware {
    fn with(resources: &[Resource]) -> Self {
        Self {
            domains: vec![0, 1],
            resources: resources.into(),
            monitoring_ids: 192,
            true_step: 1,
        }
    }

    /// Two caches of 11 ways of 2 MiB, whose top two are shareable. Bandwidth goes in steps of
    /// 10%, and there are 8 classes.
    pub fn intel() -> Self {
        Self::with(&[INTEL_L3, intel_mb(false)])
    }

    /// The same caches mounted with `cdp`, and no bandwidth limit.
    pub fn cdp() -> Self {
        Self::with(&["L3CODE", "L3DATA"].map(|name| Resource {
            name,
            classes: INTEL_L3.classes / 2,
            ..INTEL_L3
        }))
    }

    /// Intel's bandwidth limit, and no cache allocation.
    pub fn bandwidth_only() -> Self {
        Self::with(&[intel_mb(false)])
    }

    /// [`Hardware::intel`] mounted with `mba_MBps`. As before Linux 6.12, a limit is rounded up
    /// and then cut to 32 bits.
    pub fn mba_mbps() -> Self {
        Self::with(&[INTEL_L3, intel_mb(true)])
    }

    /// Caches 0 to 7 and 16 to 23, each of 16 ways of 2 MiB. Bandwidth is in eighths of a GB/s,
    /// and there are 16 classes.
    pub fn amd() -> Self {
        let l3 = Resource {
            default: 0xffff,
            kind: Kind::Cache {
                way_bytes: 2 << 20,
                min_bits: 0,
                shareable: 0,
                sparse: true,
            },
            ..INTEL_L3
        };
        let bandwidth = |name| Resource {
            name,
            classes: 16,
            default: 2048,
            kind: Kind::Bandwidth {
                min: 0,
                granularity: 1,
                linear: false,
                software: false,
            },
        };
        Self::with(&[bandwidth("SMBA"), bandwidth("MB"), l3]).domains((0..8).chain(16..24))
    }

    /// With these cache ids.
    pub fn domains(mut self, ids: impl IntoIterator<Item = u32>) -> Self {
        self.domains = ids.into_iter().collect();
        self
    }

    /// With this many RMIDs, of which every group takes one.
    pub fn monitoring_ids(mut self, count: usize) -> Self {
        self.monitoring_ids = count;
        self
    }

    /// With bandwidth limits rounded up to a step that `info` does not show.
    pub fn true_step(mut self, step: u64) -> Self {
        self.true_step = step;
        self
    }

    /// The root takes one.
    pub(crate) fn classes(&self) -> usize {
        let counts = self.resources.iter().map(|resource| resource.classes);
        counts.min().unwrap_or(1)
    }
}

//! A cpufreq policy: the CPUs that share a clock, and the frequencies that it has.

use crate::{Host, failed, read};
use cotenant_base::{CpuId, CpuSet, MAX_CPUS};
use std::io;
use std::path::{Path, PathBuf};

pub(super) const KHZ_PER_MHZ: u32 = 1000;
/// The step that is offered where the driver lists none, which is also how Intel's round.
pub(super) const STEP_KHZ: u32 = 100_000;

pub(super) struct Policy {
    pub folder: PathBuf,
    /// With those that are offline.
    pub cpus: CpuSet,
    /// In kHz, ascending. There is at least one.
    pub steps: Vec<u32>,
}

impl Policy {
    pub fn of(host: &Host, cpu: CpuId) -> io::Result<Self> {
        let link = format!("sys/devices/system/cpu/cpu{cpu}/cpufreq");
        let folder = host.root().join(link).canonicalize().map_err(|_| {
            let why = format!(
                "CPU {cpu} has no cpufreq policy; capping its frequency takes a driver such as \
                 intel_pstate, amd-pstate or acpi-cpufreq, and a VM usually has none"
            );
            io::Error::new(io::ErrorKind::Unsupported, why)
        })?;
        let mut steps = numbers(&folder.join("scaling_available_frequencies")).unwrap_or_default();
        if steps.is_empty() {
            let min = khz(&folder.join("cpuinfo_min_freq"))?;
            let max = khz(&folder.join("cpuinfo_max_freq"))?;
            let between = (min / STEP_KHZ + 1..max.div_ceil(STEP_KHZ)).map(|n| n * STEP_KHZ);
            steps = between.chain([min, max]).collect();
        }
        // Going below the operator's minimum would override it.
        let floor = khz(&folder.join("scaling_min_freq")).unwrap_or(0);
        steps.iter_mut().for_each(|step| *step = floor.max(*step));
        steps.sort_unstable();
        steps.dedup();
        let related = numbers(&folder.join("related_cpus"))?.into_iter();
        let related = related.filter(|cpu| (*cpu as usize) < MAX_CPUS);
        Ok(Self {
            cpus: related.map(CpuId).collect(),
            folder,
            steps,
        })
    }

    /// The highest step that is not above `khz`, or else the lowest.
    pub fn step_at(&self, khz: u32) -> u32 {
        let below = self.steps.iter().rfind(|step| **step <= khz);
        *below.unwrap_or(&self.steps[0])
    }
}

fn numbers(file: &Path) -> io::Result<Vec<u32>> {
    let text = read(file)?;
    let numbers: Result<_, _> = text.split_whitespace().map(str::parse).collect();
    numbers.map_err(|why| failed("understand", file, io::Error::other(why)))
}

pub(super) fn khz(file: &Path) -> io::Result<u32> {
    let first = numbers(file)?.first().copied();
    first.ok_or_else(|| failed("understand", file, io::Error::other("it is empty")))
}

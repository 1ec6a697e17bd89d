//! A resctrl filesystem for tests, served over FUSE, with the rules and errors of
//! `Documentation/arch/x86/resctrl.rst` and of Linux 6.12's `arch/x86/kernel/cpu/resctrl`.
//!
//! Its threads are the machine's real ones, but being in a group does nothing to them. It has no
//! `cpus` files and no pseudo-locking.

mod filesystem;
mod hardware;
mod kernel;
mod mount;
mod schemata;
mod threads;
mod tree;

pub use hardware::Hardware;

use kernel::Kernel;
use mount::Mount;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

/// A mounted stand-in. Groups are named by their path in it, and the root by `""`.
///
/// The thread that mounts it gets a mount namespace of its own, so nothing stays mounted even if
/// the test is killed. Only that thread sees it, with the threads and programs that it starts later.
pub struct StandIn {
    kernel: Arc<Mutex<Kernel>>,
    folder: PathBuf,
    _mount: Mount,
}

impl StandIn {
    /// Mounts it at `sys/fs/resctrl` under `root`, which takes root and `/dev/fuse`.
    pub fn mount(root: &Path, hardware: Hardware) -> io::Result<Self> {
        let folder = root.join("sys/fs/resctrl");
        std::fs::create_dir_all(&folder)?;
        let kernel = Arc::new(Mutex::new(Kernel::new(hardware)));
        Ok(Self {
            _mount: Mount::new(&folder, filesystem::Files::new(kernel.clone()))?,
            kernel,
            folder,
        })
    }

    /// The same for a test, which is to return if this gives `None`. It has then said that it
    /// skipped, or in CI has failed.
    pub fn mount_or_skip(root: &Path, hardware: Hardware) -> Option<Self> {
        let skip = |error: &io::Error| {
            let why = format!("it needs root and FUSE ({error})");
            assert!(std::env::var_os("CI").is_none(), "{why}");
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            let _ = writeln!(io::stderr(), "skipped {test}: {why}");
        };
        Self::mount(root, hardware).inspect_err(skip).ok()
    }

    fn kernel(&self) -> MutexGuard<'_, Kernel> {
        self.kernel.lock().expect("the filesystem has not panicked")
    }

    /// Where it is mounted.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The control groups but the root, in order.
    pub fn groups(&self) -> Vec<String> {
        self.kernel().controls.keys().skip(1).cloned().collect()
    }

    /// The threads in a group, in order. A group that does not exist has none.
    pub fn members(&self, group: &str) -> Vec<i32> {
        self.kernel().members(group)
    }

    /// A group's masks and limits, without the padding that its file has. It is empty if there is
    /// no such group.
    pub fn schemata(&self, group: &str) -> String {
        let kernel = self.kernel();
        let control = kernel.controls.get(group);
        let text = control.map(|control| schemata::show(&kernel.hardware, &control.values));
        let lines = text.iter().flat_map(|text| text.lines());
        lines.map(|line| unpadded(line) + "\n").collect()
    }

    /// Sets a group's `llc_occupancy`, `mbm_total_bytes` or `mbm_local_bytes`, spread evenly over
    /// the domains. `None` reads `Unavailable`. A group that has gone is passed over.
    pub fn set_counter(&self, group: &str, event: &str, total: Option<u64>) {
        let mut kernel = self.kernel();
        let domains = kernel.hardware.domains.clone();
        let count = domains.len() as u64;
        for (index, domain) in (0..).zip(domains) {
            let part = total.map(|total| (total + index) / count);
            kernel.set_counter(group, domain, event, part);
        }
    }

    /// The same in one domain.
    pub fn set_counter_in(&self, group: &str, domain: u32, event: &str, value: Option<u64>) {
        self.kernel().set_counter(group, domain, event, value);
    }

    /// Has another tool take all but `spare` of the free classes, and returns its groups.
    pub fn fill_classes(&self, spare: usize) -> Vec<String> {
        let mut kernel = self.kernel();
        let free = kernel.hardware.classes() - kernel.controls.len();
        let names: Vec<_> = (spare..free).map(|n| format!("other{n}")).collect();
        for name in &names {
            kernel.make(name).expect("a class is free");
        }
        names
    }

    /// Removes a domain, as when its last CPU goes offline.
    pub fn unplug(&self, domain: u32) {
        self.kernel().hardware.domains.retain(|id| *id != domain);
    }
}

fn unpadded(line: &str) -> String {
    let pieces = line.split('=').map(|piece| {
        let piece = piece.trim_start();
        let zeros = piece.len() - piece.trim_start_matches('0').len();
        let digits = piece.find(';').unwrap_or(piece.len());
        &piece[zeros.min(digits - 1)..]
    });
    Vec::from_iter(pieces).join("=")
}

//! Cache ways and memory bandwidth limits, after `Documentation/arch/x86/resctrl.rst`.
//!
//! A *domain* is one cache, or the memory traffic that passes through it. A *group* is a set of
//! threads with an [`Allotment`], which is the same in every domain.

mod bandwidth;
mod cache;
mod change;
pub(crate) mod files;
mod group;
mod members;
mod partition;
mod plan;
mod schemata;

pub use cache::Domain;
pub use change::GroupChange;
pub use group::Group;
pub use plan::{Part, Plan};

use crate::{Host, failed};
use bandwidth::Bandwidth;
use cache::Cache;
use schemata::Schemata;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

/// The group that `cotenant partition apply` makes for LC tasks.
pub const LC_GROUP: &str = "cotenant-lc";
/// The one for BE tasks.
pub const BE_GROUP: &str = "cotenant-be";

/// Why resctrl cannot do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The host lacks something. The text says what, and what to do.
    #[error("{0}")]
    Missing(String),
    /// The hardware has no class of service or monitoring id left.
    #[error(
        "resctrl has no room for the group {name} ({why}); remove one of its other groups, with \
         the tool that made it"
    )]
    Full {
        /// The group that was not made.
        name: String,
        /// What Linux said.
        why: String,
    },
    /// The cache cannot be split there.
    #[error(
        "LC tasks cannot have {asked} way(s): choose from {} to {}, since each side needs at least {}",
        range.start(), range.end(), range.start()
    )]
    Ways {
        /// The number that was asked for.
        asked: i64,
        /// The numbers that are possible.
        range: RangeInclusive<u8>,
    },
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What a group may use. The default is everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allotment {
    /// A mask of the ways that it may fill. `None` is all that are set aside for no group.
    pub ways: Option<u64>,
    /// Its share of the memory bandwidth. `None` is as much as the root group has.
    pub bandwidth_percent: Option<u8>,
}

/// What a host's resctrl offers, as it was when it was opened.
#[derive(Clone, Debug)]
pub struct Resctrl {
    mount: PathBuf,
    cache: Option<Cache>,
    bandwidth: Option<Bandwidth>,
    is_for_partition: bool,
}

impl Resctrl {
    /// Reads a host's `/sys/fs/resctrl`. It is never mounted for the caller.
    pub fn open(host: &Host) -> Result<Self, Error> {
        let mount = host.root().join(files::MOUNT);
        if mount.join("info").is_dir() {
            return Self::at(&mount);
        }
        // Linux makes the mount point only if the processor has something to offer.
        Err(Error::Missing(match mount.is_dir() {
            true => format!(
                "resctrl is not mounted at {}; run `mount -t resctrl resctrl /sys/fs/resctrl`",
                mount.display()
            ),
            false => format!(
                "there is no {}: it takes a processor with Intel RDT or AMD PQoS, which a VM is \
                 rarely shown, and a kernel with CONFIG_X86_CPU_RESCTRL",
                mount.display()
            ),
        }))
    }

    /// Reads resctrl in this very folder, or a copy of it.
    pub fn at(mount: &Path) -> Result<Self, Error> {
        // The journal is undone from any working directory.
        let mount = mount.canonicalize().map_err(|e| failed("find", mount, e))?;
        let root = match Schemata::of(&mount) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Schemata::default(),
            read => read?,
        };
        let (cache, bandwidth) = (Cache::read(&mount, &root)?, Bandwidth::read(&mount, &root)?);
        if cache.is_none() && bandwidth.is_none() {
            return Err(Error::Missing(format!(
                "resctrl at {} can limit neither cache nor bandwidth; that takes a processor with \
                 the cat_l3, cat_l2 or mba flag",
                mount.display()
            )));
        }
        Ok(Self {
            mount,
            cache,
            bandwidth,
            is_for_partition: false,
        })
    }

    /// Says how many bytes a second an unlimited group can draw through one domain. AMD and the
    /// `mba_MBps` option limit in absolute units, so a percentage means nothing there without it.
    pub fn with_peak_bandwidth(mut self, bytes_per_second: u64) -> Self {
        if let Some(bandwidth) = &mut self.bandwidth {
            bandwidth.peak = Some(bytes_per_second).filter(|peak| *peak > 0);
        }
        self
    }

    /// Has its plans be for [`LC_GROUP`] and [`BE_GROUP`] themselves, and not for groups beside
    /// them. Ways that those two hold are then free, and their bandwidth limits stay.
    pub fn for_partition(mut self) -> Self {
        if let Some(cache) = &mut self.cache {
            cache.usable = cache.usable_by_partition;
        }
        self.is_for_partition = true;
        self
    }

    /// Where it is mounted.
    pub fn mount(&self) -> &Path {
        &self.mount
    }

    /// How many ways the cache has, if they can be allotted.
    pub fn ways(&self) -> Option<u8> {
        (self.cache.as_ref()).map(|cache| cache.all.count_ones() as u8)
    }

    /// The fewest ways that a group is given. It is at least 1, even where the hardware allows 0.
    pub fn min_ways(&self) -> u8 {
        self.cache.as_ref().map_or(1, |cache| cache.min_ways)
    }

    /// The widest run of ways that are set aside for no other group, or why there is none.
    pub fn usable_ways(&self) -> Result<u64, Error> {
        Ok(self.cache()?.usable)
    }

    /// The caches whose ways can be allotted.
    pub fn domains(&self) -> &[Domain] {
        self.cache.as_ref().map_or(&[], |cache| &cache.domains)
    }

    /// Whether [`Allotment::bandwidth_percent`] can be set.
    pub fn limits_bandwidth(&self) -> bool {
        self.bandwidth_steps().is_ok()
    }

    /// The percentages that the hardware tells apart, ascending to 100, or why there are none.
    pub fn bandwidth_steps(&self) -> Result<Vec<u8>, Error> {
        let bandwidth = self.bandwidth.as_ref().ok_or_else(|| {
            let why = "resctrl has no MB resource; limiting bandwidth takes a processor with the \
                       mba flag";
            Error::Missing(why.into())
        })?;
        bandwidth.steps().ok_or_else(|| {
            let why = "this host limits bandwidth in bytes a second, and its peak is not known; \
                       `cotenant calibrate` measures it";
            Error::Missing(why.into())
        })
    }

    /// Whether the hardware has a bandwidth limit, even one that needs the peak to be known.
    pub fn has_bandwidth_control(&self) -> bool {
        self.bandwidth.is_some()
    }

    /// Whether there is a group of this name.
    pub fn has_group(&self, name: &str) -> bool {
        files::groups(&self.mount).contains(&self.mount.join(name))
    }

    /// How many more groups the hardware has classes and monitoring ids for, if Linux tells.
    pub fn room(&self) -> Option<u64> {
        let mut groups = files::groups(&self.mount);
        groups.push(self.mount.clone());
        // A group gives both back once its region is locked.
        groups.retain(|group| files::mode(group) != "pseudo-locked");
        let monitors = |group: &PathBuf| 1 + files::folders(&group.join("mon_groups")).len();
        let resources = files::folders(&self.mount.join("info"));
        let spare = |file, used: usize| {
            let counts = resources
                .iter()
                .filter_map(|at| files::count(&at.join(file)));
            Some(counts.min()?.saturating_sub(used as u64))
        };
        let classes = spare("num_closids", groups.len());
        let ids = spare("num_rmids", groups.iter().map(monitors).sum());
        classes.into_iter().chain(ids).min()
    }

    /// What the group of this name may use.
    pub fn allotment_of(&self, name: &str) -> std::io::Result<Allotment> {
        Ok(self.allotment(&Schemata::of(&self.mount.join(name))?))
    }

    /// The text that gives a group this allotment in every domain. It has no line for what the
    /// host cannot do, which [`Group::set`] reports.
    pub fn schemata(&self, allotment: &Allotment) -> String {
        let cache = self.cache.iter().flat_map(|c| c.lines(allotment.ways));
        let bandwidth = (self.bandwidth.iter()).flat_map(|b| b.line(allotment.bandwidth_percent));
        cache.chain(bandwidth).collect()
    }

    fn cache(&self) -> Result<&Cache, Error> {
        self.cache.as_ref().ok_or_else(|| {
            Error::Missing(format!(
                "resctrl at {} limits only bandwidth; partitioning a cache takes a processor with \
                 the cat_l3 or cat_l2 flag, or on some Skylake servers the boot option rdt=l3cat",
                self.mount.display()
            ))
        })
    }

    /// What a group with these schemata has. Where its domains differ, the first counts.
    fn allotment(&self, schemata: &Schemata) -> Allotment {
        Allotment {
            ways: self.cache.as_ref().and_then(|cache| cache.mask(schemata)),
            bandwidth_percent: self.bandwidth.as_ref().and_then(|b| b.percent(schemata)),
        }
    }
}

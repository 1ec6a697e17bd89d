//! A static split of the cache: the low ways to LC tasks, and the rest to BE tasks.

use super::cache::{Cache, lowest};
use super::schemata::Schemata;
use super::{Allotment, BE_GROUP, Domain, Error, LC_GROUP, Resctrl, files};
use std::ops::RangeInclusive;

/// Two runs of ways that do not overlap. It limits neither side's bandwidth.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// `L3` or `L2`.
    pub cache: &'static str,
    /// The caches, which are all split alike.
    pub domains: Vec<Domain>,
    /// What LC tasks get.
    pub lc: Part,
    /// What BE tasks get.
    pub be: Part,
    /// Who else can fill these ways, and what else may surprise, a sentence each.
    pub warnings: Vec<String>,
}

/// One side of a [`Plan`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Part {
    /// Its ways, as a mask.
    pub mask: u64,
    /// The text for its group's `schemata` file.
    pub schemata: String,
}

impl Part {
    /// How many ways it has.
    pub fn ways(&self) -> u8 {
        self.mask.count_ones() as u8
    }

    /// What to give its group.
    pub fn allotment(&self) -> Allotment {
        Allotment {
            ways: Some(self.mask),
            bandwidth_percent: None,
        }
    }

    /// Its size in one cache, in MiB.
    pub fn mib(&self, domain: &Domain) -> Option<f64> {
        Some(domain.bytes_per_way? as f64 * f64::from(self.ways()) / f64::from(1 << 20))
    }
}

impl Resctrl {
    /// The numbers of ways that a plan can give to LC tasks.
    pub fn lc_ways(&self) -> Result<RangeInclusive<u8>, Error> {
        let cache = self.cache()?;
        let (usable, min) = (cache.usable.count_ones() as u8, cache.min_ways);
        match usable / 2 >= min {
            true => Ok(min..=usable - min),
            false => Err(Error::Missing(format!(
                "only {usable} adjacent way(s) of the cache are not set aside for other groups, and \
                 each side needs {min}; remove such a group from {}",
                self.mount.display()
            ))),
        }
    }

    /// Works out a split. It changes nothing.
    pub fn plan(&self, lc_ways: u8) -> Result<Plan, Error> {
        let (cache, range) = (self.cache()?, self.lc_ways()?);
        if !range.contains(&lc_ways) {
            let asked = lc_ways.into();
            return Err(Error::Ways { asked, range });
        }
        let lc = lowest(cache.usable, lc_ways);
        let part = |group, mask| Part {
            mask,
            schemata: match self.keeps_limit(group) {
                true => cache.lines(Some(mask)).collect(),
                false => self.schemata(&Allotment {
                    ways: Some(mask),
                    bandwidth_percent: None,
                }),
            },
        };
        Ok(Plan {
            cache: cache.level(),
            domains: cache.domains.clone(),
            lc: part(LC_GROUP, lc),
            be: part(BE_GROUP, cache.usable & !lc),
            warnings: self.warnings(cache, lc),
        })
    }

    /// Whether the operator has given this group of the partition a bandwidth limit.
    fn keeps_limit(&self, group: &str) -> bool {
        let schemata = Schemata::of(&self.mount.join(group)).unwrap_or_default();
        self.is_for_partition && (self.bandwidth.iter()).any(|it| it.is_limited(&schemata))
    }

    fn warnings(&self, cache: &Cache, lc: u64) -> Vec<String> {
        let mut warnings = Vec::new();
        for (side, mask) in [("LC", lc), ("BE", cache.usable & !lc)] {
            let shared = (mask & cache.shareable).count_ones();
            if shared > 0 {
                warnings.push(format!(
                    "devices also fill {shared} of the {side} ways (shareable_bits is {:x})",
                    cache.shareable
                ));
            }
        }
        let groups = files::groups(&self.mount);
        let overlapping = groups.iter().filter(|group| cache.ways_of(group) & lc != 0);
        let others: Vec<_> = (overlapping.map(|group| files::name(group)))
            .filter(|name| ![LC_GROUP, BE_GROUP].contains(&&**name))
            .collect();
        if !others.is_empty() {
            warnings.push(format!(
                "these groups also fill the LC ways, and are left as they are: {}",
                others.join(", ")
            ));
        }
        if cache.usable != cache.all {
            warnings.push(format!(
                "ways are set aside for other groups, so only the mask {:x} of {:x} is split",
                cache.usable, cache.all
            ));
        }
        let own = [LC_GROUP, BE_GROUP].into_iter();
        let limited = own.clone().filter(|group| self.keeps_limit(group));
        warnings.extend(limited.map(|group| format!("{group} keeps its bandwidth limit")));
        let lacking = own.filter(|group| !self.has_group(group)).count() as u64;
        if self.is_for_partition && self.room().is_some_and(|room| room < lacking) {
            warnings.push("other groups leave no room for these two, so `apply` will fail".into());
        }
        warnings
    }
}

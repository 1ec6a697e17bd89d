//! A static split of the cache: the low ways to LC tasks, and the rest to BE tasks.

use super::cache::{Cache, lowest};
use super::{Allotment, BE_GROUP, Domain, Error, LC_GROUP, Resctrl, files};
use std::ops::RangeInclusive;

/// Two runs of ways that do not overlap. Neither side's bandwidth is limited.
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
    /// Who else can fill these ways, a sentence each.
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
                "only {usable} adjacent way(s) of the cache are free of exclusive groups, and each \
                 side needs {min}; remove such a group from {}",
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
        let part = |mask| Part {
            mask,
            schemata: self.schemata(&Allotment {
                ways: Some(mask),
                bandwidth_percent: None,
            }),
        };
        Ok(Plan {
            cache: cache.level(),
            domains: cache.domains.clone(),
            lc: part(lc),
            be: part(cache.usable & !lc),
            warnings: self.warnings(cache, lc),
        })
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
                "other groups have ways to themselves, so only the mask {:x} of {:x} is split",
                cache.usable, cache.all
            ));
        }
        warnings
    }
}

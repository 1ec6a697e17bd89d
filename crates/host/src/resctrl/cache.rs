//! The cache whose ways are allotted: the L3, or on a host that cannot split that, the L2.

use super::group::PREFIX;
use super::schemata::{self, Schemata};
use super::{BE_GROUP, LC_GROUP, files};
use serde::Serialize;
use std::io;
use std::path::Path;

/// In order of preference. With code and data prioritisation (CDP) a cache has two masks.
const RESOURCES: [&[&str]; 4] = [
    &["L3"],
    &["L3CODE", "L3DATA"],
    &["L2"],
    &["L2CODE", "L2DATA"],
];

/// One cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Domain {
    /// Linux's id for it. There may be gaps.
    pub id: u32,
    /// The size of one way, if Linux tells it.
    pub bytes_per_way: Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Cache {
    resources: &'static [&'static str],
    pub domains: Vec<Domain>,
    pub all: u64,
    /// The widest run of ways that are set aside for no group.
    pub usable: u64,
    /// The same for the static partition, which its own groups do not hinder.
    pub usable_by_partition: u64,
    /// The ways that devices fill too.
    pub shareable: u64,
    pub min_ways: u8,
}

impl Cache {
    pub fn read(mount: &Path, root: &Schemata) -> io::Result<Option<Self>> {
        let is_listed = |name: &&str| root.values(name).next().is_some();
        let Some(resources) = RESOURCES.into_iter().find(|all| all.iter().all(is_listed)) else {
            return Ok(None);
        };
        let (first, sizes) = (resources[0], Schemata::sizes(mount));
        // `size` is that of the root's own mask, which need not be the whole cache.
        let domain = |(id, mask): (u32, u64)| Domain {
            id,
            bytes_per_way: (sizes.values(first).find(|(other, _)| *other == id))
                .and_then(|(_, bytes)| bytes.checked_div(mask.count_ones().into()))
                .filter(|bytes| *bytes > 0),
        };
        let mut cache = Self {
            resources,
            domains: root.values(first).map(domain).collect(),
            all: files::info(mount, first, "cbm_mask", 16)?,
            usable: 0,
            usable_by_partition: 0,
            shareable: files::info(mount, first, "shareable_bits", 16).unwrap_or(0),
            min_ways: files::info(mount, first, "min_cbm_bits", 10)?.clamp(1, 64) as u8,
        };
        let mut groups = files::groups(mount);
        groups.push(mount.into());
        let (mut by_others, mut by_partition) = (0, 0);
        for group in &groups {
            *match [LC_GROUP, BE_GROUP].contains(&&*files::name(group)) {
                true => &mut by_partition,
                false => &mut by_others,
            } |= cache.set_aside_for(group, mount);
        }
        cache.usable = widest_run(cache.all & !by_others & !by_partition);
        cache.usable_by_partition = widest_run(cache.all & !by_others);
        Ok(Some(cache))
    }

    /// Most tools set ways aside by taking them from the root, and leave the mode alone.
    fn set_aside_for(&self, group: &Path, root: &Path) -> u64 {
        match files::mode(group).as_str() {
            "exclusive" | "pseudo-locked" => self.ways_of(group),
            _ if files::name(group).starts_with(PREFIX) => 0,
            _ => self.ways_of(group) & !self.ways_of(root),
        }
    }

    /// `L3` or `L2`.
    pub fn level(&self) -> &'static str {
        &self.resources[0][..2]
    }

    /// The ways that a group may fill in any domain.
    pub fn ways_of(&self, group: &Path) -> u64 {
        let schemata = Schemata::of(group).unwrap_or_default();
        let masks = self.resources.iter().flat_map(|name| schemata.values(name));
        masks.fold(0, |ways, (_, mask)| ways | mask)
    }

    pub fn lines(&self, ways: Option<u64>) -> impl Iterator<Item = String> {
        let mask = format!("{:x}", ways.unwrap_or(self.usable));
        let ids = || self.domains.iter().map(|domain| domain.id);
        (self.resources.iter()).map(move |name| schemata::line(name, ids().map(|id| (id, &mask))))
    }

    pub fn mask(&self, schemata: &Schemata) -> Option<u64> {
        let (_, mask) = schemata.values(self.resources[0]).next()?;
        (mask != self.usable).then_some(mask)
    }
}

/// The lowest `count` bits that are set in `ways`.
pub(super) fn lowest(ways: u64, count: u8) -> u64 {
    let bits = (0..u64::BITS).map(|bit| ways & 1 << bit);
    bits.filter(|bit| *bit != 0).take(count.into()).sum()
}

fn widest_run(mut ways: u64) -> u64 {
    let mut widest = 0u64;
    while ways != 0 {
        let run = lowest(ways, (ways >> ways.trailing_zeros()).trailing_ones() as u8);
        if run.count_ones() > widest.count_ones() {
            widest = run;
        }
        ways &= !run;
    }
    widest
}

#[test]
fn the_widest_run_is_found_anywhere_in_a_mask() {
    let runs = [0, 0b1, 0b1110_0110, 0b0110_1111, u64::MAX].map(widest_run);
    assert_eq!(runs, [0, 0b1, 0b1110_0000, 0b1111, u64::MAX]);
}

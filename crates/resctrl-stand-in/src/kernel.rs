//! The groups, and what Linux lets be done to them, after `rdtgroup.c`.

use crate::hardware::{Hardware, Kind};
use crate::schemata::{self, Values};
use crate::threads::Threads;
use fuser::Errno;
use std::collections::BTreeMap;

pub struct Control {
    pub values: Values,
    pub exclusive: bool,
}

/// By domain and event. One that is absent is 0.
type Counters = BTreeMap<(u32, String), Option<u64>>;

/// An error, with the text for `last_cmd_status`.
pub type Refusal = (Errno, String);

pub struct Kernel {
    pub hardware: Hardware,
    /// The control groups, of which the root, `""`, comes first.
    pub controls: BTreeMap<String, Control>,
    /// The control groups again, and the monitoring groups, by path.
    pub monitored: BTreeMap<String, Counters>,
    pub status: String,
    threads: Threads,
}

/// The control group that a group is, or is inside.
pub fn control_of(group: &str) -> &str {
    let outer = group.split_once("mon_groups/").map(|(outer, _)| outer);
    outer.map_or(group, |outer| outer.trim_end_matches('/'))
}

fn invalid<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err((Errno::EINVAL, why.into()))
}

impl Kernel {
    pub fn new(hardware: Hardware) -> Self {
        let mut kernel = Self {
            hardware,
            controls: BTreeMap::new(),
            monitored: BTreeMap::new(),
            status: String::new(),
            threads: Threads::default(),
        };
        kernel.make("").expect("there is room for the root");
        kernel
    }

    pub fn make(&mut self, group: &str) -> Result<(), Refusal> {
        if group.contains('\n') {
            return invalid("");
        }
        let is_control = control_of(group) == group;
        if is_control && self.controls.len() >= self.hardware.classes() {
            return Err((Errno::ENOSPC, "Out of CLOSIDs".into()));
        }
        if self.monitored.len() >= self.hardware.monitoring_ids {
            return Err((Errno::ENOSPC, "Out of RMIDs".into()));
        }
        if is_control {
            let (values, exclusive) = (self.first_values(), false);
            (self.controls).insert(group.into(), Control { values, exclusive });
        }
        self.monitored.insert(group.into(), Counters::new());
        Ok(())
    }

    /// A new group has the ways that are shareable or unused, and no bandwidth limit.
    fn first_values(&self) -> Values {
        let mut values = Values::new();
        for resource in &self.hardware.resources {
            for id in &self.hardware.domains {
                let value = match resource.kind {
                    Kind::Cache { .. } => {
                        schemata::first_run(resource.default & !self.ways(*id, None, true))
                    }
                    Kind::Bandwidth { .. } => resource.default,
                };
                values.insert((resource.name, *id), value);
            }
        }
        values
    }

    /// The ways that groups have in a domain, for code or for data.
    fn ways(&self, domain: u32, except: Option<&str>, only_exclusive: bool) -> u64 {
        let others = (self.controls.iter()).filter(|(name, other)| {
            Some(name.as_str()) != except && (other.exclusive || !only_exclusive)
        });
        let masks = others.flat_map(|(_, other)| masks(&other.values));
        masks.fold(
            0,
            |ways, (id, mask)| if id == domain { ways | mask } else { ways },
        )
    }

    /// Whether these masks overlap another group's, or the ways that devices use.
    fn overlap(&self, group: &str, values: &Values, only_exclusive: bool) -> bool {
        let devices = self.hardware.resources.iter().map(|it| match it.kind {
            Kind::Cache { shareable, .. } if !only_exclusive => shareable,
            _ => 0,
        });
        let devices = devices.fold(0, |all, ways| all | ways);
        masks(values)
            .any(|(id, mask)| mask & (devices | self.ways(id, Some(group), only_exclusive)) != 0)
    }

    /// Its members go to the root, or from a monitoring group to its control group.
    pub fn remove(&mut self, group: &str) {
        let is_inside = |other: &str| other == group || control_of(other) == group;
        let heir = Some(control_of(group)).filter(|outer| *outer != group);
        for place in self.threads.census().values_mut() {
            if is_inside(place) {
                *place = heir.unwrap_or_default().into();
            }
        }
        self.monitored.retain(|other, _| !is_inside(other));
        self.controls.remove(group);
    }

    /// A control group's members include those of its monitoring groups.
    pub fn members(&mut self, group: &str) -> Vec<i32> {
        let threads = self.threads.census().iter();
        let inside = threads.filter(|(_, place)| *place == group || control_of(place) == group);
        inside.map(|(tid, _)| *tid).collect()
    }

    /// One thread a write, as on all but the newest kernels. 0 stands for the writer.
    pub fn write_tasks(&mut self, group: &str, text: &str, writer: i32) -> Result<(), Refusal> {
        let tid = match text.trim().parse() {
            Ok(0) => writer,
            Ok(tid @ 1..) => tid,
            _ => return invalid(""),
        };
        let Some(place) = self.threads.census().get_mut(&tid) else {
            return Err((Errno::ESRCH, format!("No task {tid}")));
        };
        if control_of(group) != group && control_of(group) != control_of(place) {
            return invalid("Can't move task to different control group");
        }
        *place = group.into();
        Ok(())
    }

    pub fn write_schemata(&mut self, group: &str, text: &str) -> Result<(), Refusal> {
        let staged = schemata::parse(&self.hardware, text).or_else(invalid)?;
        if self.overlap(group, &staged, true) {
            return invalid("Overlaps with exclusive group");
        }
        if self.controls[group].exclusive && self.overlap(group, &staged, false) {
            return invalid("Overlaps with other group");
        }
        self.control(group).values.extend(staged);
        Ok(())
    }

    pub fn write_mode(&mut self, group: &str, text: &str) -> Result<(), Refusal> {
        self.control(group).exclusive = match text.strip_suffix('\n') {
            Some("exclusive") if self.overlap(group, &self.controls[group].values, false) => {
                return invalid("Schemata overlaps");
            }
            Some("exclusive") => true,
            Some("shareable") => false,
            Some(_) => return invalid("Unknown or unsupported mode"),
            None => return invalid(""),
        };
        Ok(())
    }

    pub fn set_counter(&mut self, group: &str, domain: u32, event: &str, value: Option<u64>) {
        if let Some(counters) = self.monitored.get_mut(group) {
            counters.insert((domain, event.into()), value);
        }
    }

    fn control(&mut self, group: &str) -> &mut Control {
        self.controls.get_mut(group).expect("its file was found")
    }
}

/// Each cache mask, with its domain.
fn masks(values: &Values) -> impl Iterator<Item = (u32, u64)> {
    let caches = values.iter().filter(|((name, _), _)| name.starts_with('L'));
    caches.map(|((_, id), mask)| (*id, *mask))
}

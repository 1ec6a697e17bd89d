//! What is at each path.

use crate::hardware::{Kind, Resource};
use crate::kernel::{Kernel, control_of};
use crate::schemata;

const EVENTS: [&str; 3] = ["llc_occupancy", "mbm_total_bytes", "mbm_local_bytes"];

pub enum Node {
    Folder(Vec<String>),
    /// One that cannot be written, with its text.
    Fixed(String),
    /// These have their group.
    Tasks(String),
    Schemata(String),
    Mode(String),
}

fn folder<T: ToString>(names: impl IntoIterator<Item = T>) -> Node {
    Node::Folder(names.into_iter().map(|name| name.to_string()).collect())
}

fn fixed(text: impl ToString) -> Node {
    Node::Fixed(text.to_string() + "\n")
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{folder}/{name}").trim_start_matches('/').into()
}

impl Kernel {
    pub fn node(&self, path: &str) -> Option<Node> {
        let parts: Vec<_> = path.split_terminator('/').collect();
        if let ["info", rest @ ..] = &parts[..] {
            return self.info(rest);
        }
        let mut splits = (0..=parts.len()).rev().map(|at| parts.split_at(at));
        let (group, rest) =
            splits.find(|(group, _)| self.monitored.contains_key(&group.join("/")))?;
        self.in_group(group.join("/"), rest)
    }

    fn in_group(&self, group: String, path: &[&str]) -> Option<Node> {
        let (control, domains) = (self.controls.get(&group), &self.hardware.domains);
        let domain_name = |id: &u32| format!("mon_L3_{id:02}");
        let domain = |name: &str| domains.iter().find(|id| domain_name(id) == name);
        Some(match path {
            [] => {
                let mut names = vec!["tasks", "mon_data"];
                if control.is_some() {
                    names.extend(["schemata", "size", "mode", "mon_groups"]);
                }
                if group.is_empty() {
                    names.push("info");
                    names.extend(self.controls.keys().skip(1).map(String::as_str));
                }
                folder(names)
            }
            ["tasks"] => Node::Tasks(group),
            ["schemata"] => control.and(Some(Node::Schemata(group)))?,
            ["mode"] => control.and(Some(Node::Mode(group)))?,
            ["size"] => Node::Fixed(schemata::show_sizes(&self.hardware, &control?.values)),
            ["mon_groups"] => {
                let inside = (self.monitored.keys())
                    .filter(|other| **other != group && control_of(other) == group);
                control.and(Some(folder(inside.flat_map(|it| it.rsplit('/').next()))))?
            }
            ["mon_data"] => folder(domains.iter().map(domain_name)),
            ["mon_data", name] => domain(name).and(Some(folder(EVENTS)))?,
            ["mon_data", name, event] if EVENTS.contains(event) => {
                match self.monitored[&group].get(&(*domain(name)?, event.to_string())) {
                    Some(None) => fixed("Unavailable"),
                    count => fixed(count.copied().flatten().unwrap_or(0)),
                }
            }
            _ => return None,
        })
    }

    fn info(&self, path: &[&str]) -> Option<Node> {
        let resources = &self.hardware.resources;
        let files = |name: &str| match name {
            "L3_MON" => Some(vec![
                ("num_rmids", self.hardware.monitoring_ids.to_string()),
                ("mon_features", EVENTS.join("\n")),
            ]),
            _ => resources.iter().find(|it| it.name == name).map(describe),
        };
        Some(match path {
            [] => folder((resources.iter().map(|it| it.name)).chain(["L3_MON", "last_cmd_status"])),
            ["last_cmd_status"] if self.status.is_empty() => fixed("ok"),
            ["last_cmd_status"] => fixed(&self.status),
            [resource] => folder(files(resource)?.iter().map(|(name, _)| name)),
            [resource, file] => fixed(&files(resource)?.iter().find(|(name, _)| name == file)?.1),
            _ => return None,
        })
    }

    /// The text of a file.
    pub fn read(&mut self, path: &str) -> Option<String> {
        Some(match self.node(path)? {
            Node::Folder(_) => return None,
            Node::Fixed(text) => text,
            Node::Tasks(group) => {
                let members = self.members(&group);
                members.iter().map(|tid| format!("{tid}\n")).collect()
            }
            Node::Schemata(group) => schemata::show(&self.hardware, &self.controls[&group].values),
            Node::Mode(group) if self.controls[&group].exclusive => "exclusive\n".into(),
            Node::Mode(_) => "shareable\n".into(),
        })
    }
}

fn describe(resource: &Resource) -> Vec<(&'static str, String)> {
    let mut files = match resource.kind {
        Kind::Cache {
            min_bits,
            shareable,
            sparse,
            ..
        } => vec![
            ("cbm_mask", format!("{:x}", resource.default)),
            ("min_cbm_bits", min_bits.to_string()),
            ("shareable_bits", format!("{shareable:x}")),
            ("sparse_masks", u8::from(sparse).to_string()),
        ],
        Kind::Bandwidth {
            min,
            granularity,
            linear,
            ..
        } => vec![
            ("min_bandwidth", min.to_string()),
            ("bandwidth_gran", granularity.to_string()),
            ("delay_linear", u8::from(linear).to_string()),
        ],
    };
    files.push(("num_closids", resource.classes.to_string()));
    files
}

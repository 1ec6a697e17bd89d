//! Who each admission was. A decision outlives the id of its task, and the task too.

use crate::registry::Key;
use cotenant_abi::explanation::Party;
use cotenant_policy::decisions::Serial;
use std::collections::BTreeMap;

/// At least this many admissions that are over are remembered, and at most twice as many.
const PAST: usize = 1024;

#[derive(Default)]
pub(crate) struct Names(BTreeMap<Serial, (Key, String)>);

impl Names {
    /// Notes an admission. `current` are the others that still hold.
    pub fn note(
        &mut self,
        serial: Serial,
        key: Key,
        name: &str,
        current: impl ExactSizeIterator<Item = Serial>,
    ) {
        if self.0.len() >= current.len() + 2 * PAST {
            let kept: Vec<_> = (current.filter_map(|it| self.0.remove_entry(&it))).collect();
            while self.0.len() > PAST {
                self.0.pop_first();
            }
            self.0.extend(kept);
        }
        self.0.insert(serial, (key, name.into()));
    }

    pub(super) fn party(&self, serial: Serial, is_managed: impl Fn(&Key) -> bool) -> Party {
        let known = self.0.get(&serial);
        Party {
            name: known.map(|(_, name)| name.clone()),
            gone: !known.is_some_and(|(key, _)| is_managed(key)),
        }
    }

    pub(super) fn knows(&self, name: &str) -> bool {
        self.0.values().any(|(_, known)| known == name)
    }
}

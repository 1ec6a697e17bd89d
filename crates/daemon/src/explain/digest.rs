//! Choosing what to tell, so that the frequent decisions do not crowd out the rare ones.

use super::sentences::Account;
use cotenant_abi::explanation::{Entry, Party, rounded};
use cotenant_base::{Nanos, NodeId};
use cotenant_policy::decisions::{Run, Serial};
use std::collections::HashMap;

/// A summary has no more entries than this, unless there are more sorts of decision.
const SCREENFUL: usize = 16;

/// Like decisions, and the account of the latest.
pub(super) struct Story {
    pub account: Account,
    pub tasks: Vec<Party>,
    pub since: Nanos,
    pub at: Nanos,
    pub count: u64,
}

type Sort = [&'static str; 3];

impl Story {
    pub fn of(run: &Run, party: impl Fn(Serial) -> Party) -> Self {
        let serials = [Some(run.tasks.0), run.tasks.1];
        let tasks: Vec<_> = serials.into_iter().flatten().map(party).collect();
        Self {
            account: Account::of(&run.latest, &tasks),
            tasks,
            since: run.since,
            at: run.at,
            count: run.count,
        }
    }

    pub fn names(&self, name: &str) -> bool {
        (self.tasks.iter()).any(|task| task.name.as_deref() == Some(name))
    }

    fn sort(&self) -> Sort {
        [self.account.kind, self.account.signal, self.account.rule]
    }

    fn likeness(&self) -> (Sort, Option<NodeId>, Vec<Party>) {
        (self.sort(), self.account.node, self.tasks.clone())
    }

    pub fn tell(self, now: Nanos, observing: bool) -> Entry {
        let (account, span) = (self.account, self.at - self.since);
        let mut sentence = account.words;
        if observing {
            sentence.insert_str(0, "would have ");
        }
        if let Some(initial) = sentence.get_mut(..1) {
            initial.make_ascii_uppercase();
        }
        sentence += &match self.count {
            1 => ".".into(),
            count if span == Nanos::ZERO => format!(" (one of {count} at once)."),
            count => format!(" (the latest of {count} in {}).", rounded(span)),
        };
        Entry {
            ago_us: (now - self.at).as_micros_f64(),
            count: self.count,
            span_us: span.as_micros_f64(),
            kind: account.kind.into(),
            tasks: self.tasks,
            cpu: account.cpu,
            node: account.node,
            signal: account.signal.into(),
            value: account.value,
            threshold: account.threshold,
            unit: account.unit.map(Into::into),
            sentence,
        }
    }
}

/// The last `count` stories, and how many that leaves out.
pub(super) fn last(mut stories: Vec<Story>, count: usize) -> (Vec<Story>, usize) {
    let omitted = stories.len().saturating_sub(count);
    (stories.split_off(omitted), omitted)
}

/// Folds like stories into the latest of them, and then has the sorts of decision take turns to
/// fill a screen, each with its newest. Both lists are oldest first. Also returns how many are left.
pub(super) fn summary(stories: Vec<Story>) -> (Vec<Story>, usize) {
    let (mut places, mut turns) = (HashMap::new(), HashMap::new());
    let mut folded: Vec<(usize, Story)> = Vec::new();
    for story in stories.into_iter().rev() {
        let place = *places.entry(story.likeness()).or_insert(folded.len());
        if let Some((_, latest)) = folded.get_mut(place) {
            latest.count += story.count;
            latest.since = latest.since.min(story.since);
        } else {
            let turn = turns.entry(story.sort()).or_insert(0);
            *turn += 1;
            folded.push((*turn, story));
        }
    }
    let mut ranks: Vec<_> = folded.iter().map(|(turn, _)| *turn).zip(0..).collect();
    ranks.sort_unstable();
    let cut = ranks.get(SCREENFUL.max(turns.len())).copied();
    let chosen = (folded.into_iter().enumerate().rev())
        .filter(|(place, (turn, _))| cut.is_none_or(|cut| (*turn, *place) < cut));
    let chosen: Vec<_> = chosen.map(|(_, (_, story))| story).collect();
    let omitted = ranks.len() - chosen.len();
    (chosen, omitted)
}

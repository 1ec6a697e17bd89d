//! Moving jobs between groups (section 5.2.1). The paper leaves the estimate of the gain open.
//!
//! Here a group's *pressure* is the mean rate at which its jobs miss the cache, as they share its CPUs
//! evenly, and the harm to its foreground is taken to be in proportion. Where the pressure has been too
//! low to show any harm, the foreground is taken to suffer as the other's does, scaled by how often
//! each uses the cache. Without counters every busy job presses alike.

use super::contention::TOLERATED;
use super::group::Group;
use super::member::Job;
use crate::decisions::Rule;
use crate::profiler::ratio;
use crate::{Allocator, Decision};
use cotenant_base::Nanos;

/// By how much a migration has to lower the groups' contention, and after a change of phase.
const WORTHWHILE: f64 = 0.1;
const AFTER_A_CHANGE: f64 = TOLERATED / 2.0;
/// The beats between two, since moving memory is dear.
const COOLDOWN: u32 = 150;
/// How many of a group's jobs are considered, so that a beat stays short.
const CANDIDATES: usize = 16;

static MOVED: Rule = Rule::new(
    "moved {task} and its memory to another node",
    "the estimated fall in contention",
    "%",
);

/// A job that goes from one group to another, and perhaps one that takes its place. All are indices.
#[derive(Clone, Copy)]
struct Move {
    from: usize,
    to: usize,
    job: usize,
    in_return: Option<usize>,
    gain: f64,
    threshold: f64,
}

impl Job {
    fn pressure(&self) -> f64 {
        (self.past.0).map_or(0.0, |profile| profile.misses.unwrap_or(1.0))
    }
}

impl Group {
    fn pressure(&self, leaving: Option<&Job>, coming: Option<&Job>) -> f64 {
        let staying = (self.jobs.iter()).filter(|job| leaving.is_none_or(|it| it.id != job.id));
        let busy = staying.chain(coming).filter(|job| job.past.0.is_some());
        let (sum, count) = busy.fold((0.0, 0.0), |(sum, n), job| (sum + job.pressure(), n + 1.0));
        sum / f64::max(count, 1.0)
    }

    /// The harm for each unit of pressure, if enough has been seen.
    fn sensitivity(&self) -> Option<f64> {
        let harm = Some(self.harm).filter(|harm| *harm >= TOLERATED);
        ratio(harm, Some(self.pressure(None, None)))
    }

    fn references(&self) -> Option<f64> {
        let each = self.foregrounds.iter().map(|it| it.profile?.references);
        each.sum()
    }
}

fn gain(from: &Group, to: &Group, job: &Job, in_return: Option<&Job>) -> Option<f64> {
    let ours = from.sensitivity()?;
    let likeness = ratio(to.references(), from.references()).unwrap_or(1.0);
    let has_borne_it = to.contention.is_some() && to.pressure(None, None) >= job.pressure();
    let theirs = match to.sensitivity() {
        Some(seen) => seen,
        None if to.foregrounds.is_empty() || has_borne_it => 0.0,
        None => ours * likeness,
    };
    let relief = from.pressure(None, None) - from.pressure(Some(job), in_return);
    let burden = to.pressure(in_return, Some(job)) - to.pressure(None, None);
    Some(ours * relief - theirs * burden)
}

#[derive(Default)]
pub(super) struct Migrations {
    cooling: u32,
}

impl Migrations {
    pub fn beat(&mut self, groups: &mut [Group], allocator: &mut Allocator, now: Nanos) {
        self.cooling = self.cooling.saturating_sub(1);
        if self.cooling > 0 || groups.iter().any(|group| group.solo_left > 0) {
            return;
        }
        let best = moves(groups, allocator).max_by(|a, b| a.gain.total_cmp(&b.gain));
        for group in groups.iter_mut() {
            group.has_changed &= group.contention.is_none();
        }
        let Some(best) = best else { return };
        let job = groups[best.from].jobs.remove(best.job);
        let other = best.in_return.map(|at| groups[best.to].jobs.remove(at));
        for (job, to) in [(Some(job), best.to), (other, best.from)] {
            groups[to].restart();
            let Some(job) = job else { continue };
            let (gain, threshold) = (best.gain * 100.0, best.threshold * 100.0);
            allocator.record(now, Decision::custom(&MOVED, job.id, gain, threshold));
            allocator.migrate(job.id, groups[to].node);
            groups[to].jobs.push(job);
        }
        self.cooling = COOLDOWN;
    }
}

/// Every move that is worth making.
fn moves<'a>(groups: &'a [Group], allocator: &'a Allocator) -> impl Iterator<Item = Move> + 'a {
    let pairs = (0..groups.len()).flat_map(|from| (0..groups.len()).map(move |to| (from, to)));
    let is_ready = |group: &Group| {
        (group.contention).is_some_and(|it| group.search.is_past_hardware(&it, &group.means))
    };
    let pairs = pairs.filter(move |(from, to)| {
        from != to && (is_ready(&groups[*from]) || groups[*from].has_changed)
    });
    pairs.flat_map(move |(from, to)| {
        let (source, target) = (&groups[from], &groups[to]);
        let movable = move |group: &'a Group, to: &'a Group| {
            let fits =
                move |at: &usize| !(allocator.allowed(group.jobs[*at].id) & to.cpus).is_empty();
            (0..group.jobs.len()).filter(fits).take(CANDIDATES)
        };
        // A node's spare CPUs are not left without work for the sake of another's.
        let may_just_leave = source.jobs.len() > 1 || target.jobs.is_empty();
        let threshold = match source.has_changed || target.has_changed {
            true => AFTER_A_CHANGE,
            false => WORTHWHILE,
        };
        movable(source, target).flat_map(move |job| {
            let partners = movable(target, source).map(Some);
            (partners.chain(may_just_leave.then_some(None))).filter_map(move |in_return| {
                let other = in_return.map(|at| &target.jobs[at]);
                let gain = gain(source, target, &source.jobs[job], other)?;
                (gain >= threshold).then_some(Move {
                    from,
                    to,
                    job,
                    in_return,
                    gain,
                    threshold,
                })
            })
        })
    })
}

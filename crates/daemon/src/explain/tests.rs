use super::digest::{self, Story};
use super::sentences::Account;
use cotenant_abi::explanation::{Entry, Party};
use cotenant_base::{CpuId, Nanos, NodeId, Share, TaskId};
use cotenant_policy::decisions::{Cause, Grounds, Occasion, Rule, Trigger};
use cotenant_policy::{Decision, Obstacle};

const A: TaskId = TaskId(0);
const B: TaskId = TaskId(1);
const CPU: CpuId = CpuId(3);
static HALVED: Rule = Rule::new("halved {task}", "heat", "K");
static DOUBLED: Rule = Rule::new("doubled {task}", "heat", "K");

const fn us(micros: u64) -> Nanos {
    Nanos::from_micros(micros)
}

fn party(name: &str) -> Party {
    let name = Some(name.into());
    Party { name, gone: false }
}

fn story(decision: Decision, task: Party, at: u64) -> Story {
    let other = decision.tasks().1.map(|_| party("b"));
    let tasks: Vec<_> = [task].into_iter().chain(other).collect();
    Story {
        account: Account::of(&decision, &tasks),
        tasks,
        since: us(at),
        at: us(at),
        count: 1,
    }
}

fn tell(story: Story) -> Entry {
    story.tell(us(1000), false)
}

fn granted(why: Grounds) -> Decision {
    Decision::Granted {
        task: A,
        cpu: CPU,
        why,
    }
}

fn revoked(why: Cause) -> Decision {
    Decision::Revoked {
        task: A,
        cpu: CPU,
        why,
    }
}

fn queued(micros: u64) -> Decision {
    granted(Grounds::Queueing {
        delay: us(micros),
        threshold: us(10),
    })
}

fn custom(rule: &'static Rule) -> Decision {
    Decision::Custom {
        rule,
        task: A,
        value: 2.0 / 3.0,
        threshold: 0.5,
    }
}

/// Asserts a decision's sentence, and its kind, signal, value, threshold and unit.
#[track_caller]
fn check(decision: Decision, figures: &str, sentence: &str) {
    let entry = tell(story(decision, party("a"), 0));
    let numbers = [entry.value, entry.threshold].map(|it| it.map(|it| format!("{it:.1}")));
    let words = [Some(entry.kind), Some(entry.signal)]
        .into_iter()
        .chain(numbers)
        .chain([entry.unit]);
    let words: Vec<_> = words.flatten().collect();
    assert_eq!((&*words.join(" "), &*entry.sentence), (figures, sentence));
}

#[test]
fn grants_and_revocations_give_their_signal_and_its_value() {
    let (used, max) = (Share::from_millis(1400), Share::from_millis(250));
    check(
        queued(25),
        "granted queueing_delay 25.0 10.0 us",
        "Granted CPU 3 to a because its work had waited 25 µs, against a threshold of 10 µs.",
    );
    check(
        queued(2),
        "granted queueing_delay 2.0 10.0 us",
        "Granted CPU 3 to a because it was running nowhere and its work had waited 2 µs.",
    );
    check(
        granted(Grounds::Usage { used, held: 1 }),
        "granted cpu_use 1.4 1.0 cpus",
        "Granted CPU 3 to a because it kept 1.4 CPUs busy and held 1.",
    );
    check(
        revoked(Cause::Preempted { by: B }),
        "revoked preempted",
        "Revoked CPU 3 from a because b needed it.",
    );
    check(
        revoked(Cause::Fairness {
            to: B,
            held: 4,
            against: 1,
        }),
        "revoked fair_share 4.0 1.0 cpus",
        "Revoked CPU 3 from a because it held 4 CPUs beyond any guarantee, and b only 1.",
    );
    check(
        revoked(Cause::Overdrawn { by: us(300), max }),
        "revoked overdraft 300.0 us",
        "Revoked CPU 3 from a because it had used 300 µs more CPU time than its maximum of 0.25 CPUs allows.",
    );
    check(
        revoked(Cause::Restrained { held: 1, cpus: 0 }),
        "revoked pauses 1.0 0.0 cpus",
        "Revoked CPU 3 from a because it held 1 and is being held back to no CPU.",
    );
}

#[test]
fn the_controllers_decisions_give_their_signal_and_its_value() {
    let (node, threshold) = (NodeId(1), 25e9);
    let why = Trigger::Request {
        age: us(60),
        threshold: us(50),
    };
    check(
        Decision::Banned {
            service: A,
            cpu: CPU,
            evicted: Some(B),
            why,
        },
        "banned request_age 60.0 50.0 us",
        "Kept CPU 3 idle, evicting b, because a request of a on that core had run for 60 µs, against a threshold of 50 µs.",
    );
    check(
        Decision::Tightened {
            job: A,
            node,
            cpus: 2,
            traffic: 31e9,
            threshold,
            misses: 9e6,
        },
        "tightened memory_traffic 31000000000.0 25000000000.0 bytes/s",
        "Capped a at 2 CPUs on node 1 because memory traffic was 31.0 GB/s, against a threshold of 25.0 GB/s, and it missed the cache most, 9000000 times a second.",
    );
    check(
        Decision::Relaxed {
            job: A,
            node,
            cpus: None,
            traffic: None,
            threshold,
        },
        "relaxed memory_traffic 25000000000.0 bytes/s",
        "Lifted the cap of a on node 1 because the node's counter had fallen silent.",
    );
    check(
        Decision::Unhelped {
            service: A,
            obstacle: Obstacle::NoCpu,
            total: us(4000),
        },
        "unhelped no_cpu 4000.0 us",
        "Left a unhelped, for up to 4 ms so far, because it was congested and could have no other CPU.",
    );
    check(
        custom(&HALVED),
        "custom heat 0.7 0.5 K",
        "Halved a because heat was 0.667 K, against a threshold of 0.5 K.",
    );
}

#[test]
fn paired_pauses_speak_of_cpu_time_a_request() {
    let (job, service, cost, usual) = (A, B, us(90), us(40));
    check(
        Decision::Reacted {
            job,
            service,
            cost,
            usual,
        },
        "reacted request_cost 90.0 40.0 us",
        "Paused a, a known culprit, because b took 90 µs of CPU time a request, against 40 µs as a rule.",
    );
    check(
        Decision::Helped {
            service: A,
            before: cost,
            after: usual,
            refill: us(3000),
        },
        "helped request_cost 40.0 90.0 us",
        "Found that a pause helped a: after 3 ms it took 40 µs of CPU time a request, against 90 µs before.",
    );
    check(
        Decision::Tested {
            service: A,
            cost,
            usual: Nanos::ZERO,
            why: Occasion::Routine,
        },
        "tested routine 90.0 us",
        "Paused the batch jobs as a routine test, when a took 90 µs of CPU time a request.",
    );
}

#[test]
fn a_task_is_named_safely_and_never_as_if_it_were_its_successor() {
    let gone = |name: Option<&str>| Party {
        name: name.map(Into::into),
        gone: true,
    };
    let sentence = |task| tell(story(queued(25), task, 0)).sentence;
    assert!(sentence(gone(Some("web"))).contains("to web (gone) because"));
    assert!(sentence(gone(None)).contains("to a task that has left because"));
    assert!(!sentence(party("a\x1b[2J\n")).contains(char::is_control));
    let stories = [gone(Some("web")), party("web")].map(|task| story(queued(25), task, 0));
    assert_eq!(digest::summary(stories.into()).0.len(), 2);
}

#[test]
fn an_observer_says_what_it_would_have_done() {
    let entry = story(queued(25), party("a"), 0).tell(us(0), true);
    assert!(entry.sentence.starts_with("Would have granted CPU 3 to a"));
}

#[test]
fn a_summary_folds_like_decisions_into_the_latest() {
    let decisions = [queued(11), custom(&HALVED), custom(&DOUBLED), queued(12)];
    let stories = decisions
        .into_iter()
        .zip(1..)
        .map(|(it, at)| story(it, party("a"), at * 100));
    let (stories, omitted) = digest::summary(stories.collect());
    assert_eq!((stories.len(), omitted), (3, 0));
    let last = stories.into_iter().map(tell).next_back().unwrap();
    assert_eq!(
        (last.count, last.value, last.span_us, last.ago_us),
        (2, Some(12.0), 300.0, 600.0)
    );
    assert!(last.sentence.ends_with("(the latest of 2 in 300 µs)."));
}

#[test]
fn a_summary_fits_a_screen_and_keeps_an_old_rare_decision() {
    let stories = || {
        let rare = story(Decision::Convicted { job: A, service: B }, party("a"), 0);
        let grants = (1..=100).map(|at| story(queued(25), party(&at.to_string()), at));
        [rare].into_iter().chain(grants).collect()
    };
    let times = |(stories, omitted): (Vec<Story>, usize)| {
        (
            Vec::from_iter(stories.iter().map(|story| story.at.0 / 1000)),
            omitted,
        )
    };
    let wanted = [0].into_iter().chain(86..=100).collect();
    assert_eq!(times(digest::summary(stories())), (wanted, 85));
    assert_eq!(times(digest::last(stories(), 2)), (vec![99, 100], 99));
    assert_eq!(times(digest::last(stories(), 500)).1, 0);
}

//! The JSON that the daemon, its clients and the node agent read.

use super::texts;
use crate::Target;
use crate::checks::{however_split, survives_json};
use cotenant_abi::protocol::{Inbox, Reply, Request, encode};
use cotenant_abi::trace::{self, Event, Header, Kind};
use cotenant_base::{CpuId, Nanos, TaskSpec};
use cotenant_host::Change;
use cotenant_kube::fuzzing::specs_of_pod;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::fmt::Debug;
use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

/// Far below the daemon's, so that inputs pass it, and below what a socket holds.
const LIMIT: usize = 2048;

fn receive<T: DeserializeOwned>(pieces: &[&[u8]], limit: usize) -> Result<T, ErrorKind> {
    let (mut sender, receiver) = UnixStream::pair().unwrap();
    receiver.set_nonblocking(true).unwrap();
    let mut inbox = Inbox::default();
    for piece in pieces.iter().flat_map(|piece| piece.chunks(4 * LIMIT)) {
        sender.write_all(piece).unwrap();
        match inbox.receive(&receiver, limit).map_err(|why| why.kind()) {
            Err(ErrorKind::WouldBlock) => {}
            outcome => return outcome,
        }
    }
    Err(ErrorKind::WouldBlock)
}

fn message<T: DeserializeOwned + Serialize + Debug + PartialEq>(input: &[u8]) -> Option<T> {
    let message = however_split(input, |pieces| receive::<T>(pieces, LIMIT)).ok()?;
    // Its numbers may come back a last digit off, but it has to be understood.
    receive::<T>(&[&encode(&message)], usize::MAX).unwrap();
    Some(message)
}

fn lines(messages: impl IntoIterator<Item = Value>) -> Vec<Vec<u8>> {
    messages.into_iter().map(|it| encode(&it)).collect()
}

pub const REQUEST: Target = Target {
    name: "request",
    run: request,
    seeds: requests,
};

fn requests() -> Vec<Vec<u8>> {
    let mut spec = TaskSpec::guaranteeing(1);
    (spec.max, spec.max_slowdown) = ("2.5".parse().ok(), "1.5".parse().ok());
    (spec.trust_name, spec.sibling_threshold) = ("a".parse().ok(), Some(Nanos(50_000)));
    let task = json!({"name": "a", "target": {"program": {"program": "b"}}, "spec": spec});
    lines([
        json!({"request": "status"}),
        json!({"request": "explain", "task": "a", "last": 3}),
        json!({"request": "trace", "duration_ns": 1000, "events": 10}),
        json!({"request": "launch", "name": "a", "spec": spec, "reply_counter": "file:/a"}),
        json!({"request": "attach", "target": {"pid": 7}, "spec": spec}),
        json!({"request": "declare", "source": "kubernetes", "tasks": [task]}),
        json!({"request": "detach", "name": "a"}),
        json!({"request": "queues", "setting": "eth0,tcp=80,queues=1-2"}),
        json!({"request": "register", "name": "a", "spec": spec, "layout": 1,
               "workers": [{"tid": 8, "ring": [3, 64]}]}),
    ])
}

fn request(input: &[u8]) -> bool {
    let request = message::<Request>(input).inspect(survives_json);
    if let Some(
        Request::Launch { spec, .. }
        | Request::Attach { spec, .. }
        | Request::Register { spec, .. },
    ) = &request
    {
        std::hint::black_box((spec.contradiction(), spec.ceiling(), spec.least()));
    }
    request.is_some()
}

pub const REPLY: Target = Target {
    name: "reply",
    run: reply,
    seeds: replies,
};

fn replies() -> Vec<Vec<u8>> {
    let status = json!({
        "pid": 1, "observing": false, "ticks": 5, "clock_us": 1.5, "tasks": [],
        "cpus": [{"id": 0, "guaranteed": true, "holders": [{"task": "a", "total_us": 2.5}]}],
        "waiting": [{"name": "b", "class": "be", "target": {"unit": "b"}, "reason": "none"}],
    });
    lines([
        json!({"reply": "admitted", "name": "a", "cpus": 2, "stoppable": false}),
        json!({"reply": "declared", "names": ["a"]}),
        json!({"reply": "status", "status": status}),
        json!({"reply": "busy", "message": "later"}),
        json!({"reply": "error", "message": "no"}),
    ])
}

fn reply(input: &[u8]) -> bool {
    message::<Reply>(input).is_some()
}

pub const TRACE: Target = Target {
    name: "trace",
    run: trace,
    seeds: traces,
};

fn traces() -> Vec<Vec<u8>> {
    let header = json!({"start_ns": 1, "end_ns": 9, "dropped": 0, "cpus": [0, 1],
                        "spinning": true, "observing": false, "names": {"1": "a"}});
    let header: Header = serde_json::from_value(header).unwrap();
    let event = |kind| Event {
        at: Nanos(5),
        cpu: CpuId(1),
        kind,
        task: 1,
        holder: 1,
    };
    let (mut file, events) = (Vec::new(), [Kind::Grant, Kind::Leave].map(event));
    trace::write(&mut file, &header, events.into_iter()).unwrap();
    vec![file]
}

fn trace(input: &[u8]) -> bool {
    let Ok((header, events)) = trace::read(input) else {
        return false;
    };
    let mut file = Vec::new();
    trace::write(&mut file, &header, events.iter().copied()).unwrap();
    assert_eq!(trace::read(&file[..]).unwrap(), (header, events));
    true
}

pub const JOURNAL: Target = Target {
    name: "journal",
    run: journal,
    seeds: entries,
};

fn entries() -> Vec<Vec<u8>> {
    let (process, class) = (
        json!({"pid": 7, "started": 9}),
        json!({"policy": 5, "priority": 0}),
    );
    let own = json!({"cpus": [0, 1], "class": class});
    lines([
        json!({"change": "frozen", "cgroup": "/a"}),
        json!({"change": "idled_cgroup", "cgroup": "/a", "weight": "100"}),
        json!({"change": "stopped", "processes": [process], "shield": process}),
        json!({"change": "launched", "mark": 1u64 << 62, "leader": process}),
        json!({"change": "cgroup_setting", "file": "/a", "before": "max", "ours": ["1"]}),
        json!({"change": "frequency_cap", "file": "/a", "before_khz": 3, "ours_khz": [1, 2]}),
        json!({"change": "cookie", "cookie": 3, "witnesses": [process]}),
        json!({"change": "resctrl", "mount": "/a", "name": "b", "made": true,
               "guests": [{"process": process, "from": "c"}]}),
        json!({"change": "family", "mark": 1u64 << 62, "unmarked": [process], "usual": own,
               "exceptions": [[{"pid": 7, "tid": 8}, own]], "masks": [[1]], "classes": [class]}),
        json!({"change": "threads", "process": process, "bystanders": [7], "masks": [[1]],
               "before": [{"tid": 8, "class": class}], "pins": [1], "classes": [class]}),
    ])
}

/// No `Journal` is made, so nothing can be undone.
fn journal(input: &[u8]) -> bool {
    let Ok(change) = serde_json::from_slice::<Change>(input) else {
        return false;
    };
    survives_json(&change);
    // An entry that is torn anywhere must not pass for another change.
    let whole = serde_json::to_vec(&change).unwrap();
    assert!(serde_json::from_slice::<Change>(&whole[..input.len() * 31 % whole.len()]).is_err());
    true
}

pub const POD: Target = Target {
    name: "pod",
    run: pod,
    seeds: pods,
};

fn pods() -> Vec<Vec<u8>> {
    let annotations = json!({
        "cotenant/class": "lc", "cotenant/guaranteed": "1", "cotenant/threshold": "10us",
        "cotenant/max-slowdown": "1.5", "cotenant/sibling-threshold": "off", "other/key": "x",
        "log.cotenant/class": "be", "log.cotenant/min": "10m", "log.cotenant/allow-stop": "true",
    });
    let pod = json!({
        "metadata": {"name": "a", "annotations": annotations},
        "spec": {
            "containers": [{"name": "app", "resources": {"limits": {"cpu": "500m"}}}],
            "initContainers": [{"name": "log", "restartPolicy": "Always"}],
        },
    });
    texts([pod.to_string()])
}

fn pod(input: &[u8]) -> bool {
    let specs = specs_of_pod(input, false);
    assert_eq!(specs_of_pod(input, true), specs);
    specs.inspect(survives_json).is_ok()
}

//! `cotenant partition profile`.

use crate::sim::check_destination;
use crate::{Exit, output};
use anyhow::Context;
use cotenant_abi::client::default_state_dir;
use cotenant_base::read_text;
use cotenant_experiment::Error;
use cotenant_experiment::harness::Site;
use cotenant_experiment::profile::Profile;
use cotenant_host::{Host, Journal, Launch};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Measure your service beside your batch jobs, and find how much cache it needs
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file that names the service, its load, the batch jobs and what to sweep
    scenario: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a page of plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Find resctrl and the counters' descriptions under this folder in place of /
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/",
        hide_default_value = true
    )]
    sysroot: PathBuf,
    /// The state folder, whose `profile` holds the journal
    #[arg(long, value_name = "DIR", default_value_os_t = default_state_dir())]
    state_dir: PathBuf,
}

/// A profile has a journal of its own, since a daemon may be holding the main one.
pub fn journal_folder(state_dir: &Path) -> PathBuf {
    state_dir.join("profile")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = &args.scenario;
    let profile = read_text(path).and_then(|text| Profile::parse(path, &text));
    let profile = profile.map_err(Exit::bad_input)?;
    if !args.sysroot.is_dir() {
        return Err(Exit::bad_input(format!(
            "--sysroot {:?} is not a folder",
            args.sysroot
        )));
    }
    let site = Site {
        cotenant: std::env::current_exe()?,
        state_dir: journal_folder(&args.state_dir),
        hardware: Host::at(std::path::absolute(&args.sysroot)?),
    };
    let schedule = profile.schedule(&site).map_err(explain)?;
    if let Some(report) = &args.report {
        check_destination(report, [path].into_iter())?;
    }
    for note in &profile.notes {
        output::complain(&format!("note: {note}"));
    }
    if !Launch::follows_orphans() {
        output::complain(
            "note: under a hard limit on file locks (`ulimit -Hx`), a process that detaches from \
             its parent is not ended with its trial",
        );
    }
    if !args.json {
        output::print(&format!("{schedule}\n"))?;
    }

    // So that the folder has the mode that a daemon's socket needs, whatever the umask.
    if !args.state_dir.exists() {
        Journal::open(Host::this(), &args.state_dir)?;
    }
    let signalled = Arc::new(AtomicUsize::new(0));
    let hang_up = (!is_under_nohup()).then_some(SIGHUP);
    for signal in hang_up.into_iter().chain([SIGINT, SIGTERM]) {
        signal_hook::flag::register_usize(signal, signalled.clone(), signal as usize)?;
    }
    let start = Instant::now();
    let results = output::with_progress(|show| {
        schedule.run(&mut |share, trial| {
            show(
                share,
                &format!("{trial:26}{:14}", time_left(start.elapsed(), share)),
            );
            match signalled.load(Relaxed) {
                0 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        })
    });
    let results = results.map_err(|error| match error {
        Error::Interrupted => {
            let status = 128 + signalled.load(Relaxed) as u8;
            Exit(
                status,
                "interrupted; nothing is left running or changed".into(),
            )
            .into()
        }
        error => explain(error),
    })?;
    // Each output is tried whatever becomes of the other, since the trials may have taken long.
    let written = args.report.map_or(Ok(()), |report| {
        std::fs::write(&report, results.to_html())
            .with_context(|| format!("cannot write {report:?}"))
    });
    output::report(args.json, &results, || results.to_string()).and(written)
}

fn is_under_nohup() -> bool {
    // SAFETY: all zeros is a valid action, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Unsuitable(why) => Exit::bad_input(why),
        error => error.into(),
    }
}

/// Nothing at first, when a guess would be wild.
fn time_left(elapsed: Duration, share: f64) -> String {
    match elapsed.as_secs_f64() * (1.0 - share) / share {
        _ if share < 0.02 => String::new(),
        seconds @ ..120.0 => format!("{seconds:.0} s left"),
        seconds => format!("{:.0} min left", seconds / 60.0),
    }
}

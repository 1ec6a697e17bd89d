//! Measuring a user's own service beside their batch jobs.
//!
//! A [`Setup`] is the part of a scenario that says what to run. The harness gives it one [`Trial`]
//! at a time, each with fresh processes. Which trials to run is up to the experiment.

mod command;
mod custody;
pub(crate) mod file;
mod job;
mod layout;
mod meters;
mod output;
mod program;
mod setup;
mod trial;

pub use command::CommandLine;
pub use job::{BatchWork, Measure};
pub use layout::Layout;
pub use meters::Counting;
pub use setup::{Job, Load, Service, Setup};
pub use trial::Trial;

pub(crate) use trial::{Conditions, Enclosure};

use crate::Error;
use cotenant_host::sched::Thread;
use cotenant_host::{Host, Journal, topology};
use custody::Custody;
use meters::Meters;
use std::io;
use std::path::PathBuf;

/// Where an experiment runs.
#[derive(Clone, Debug)]
pub struct Site {
    /// The `cotenant` program.
    pub cotenant: PathBuf,
    /// The folder for the undo journal. One experiment at a time can use it.
    pub state_dir: PathBuf,
    /// Where resctrl and the descriptions of counters are. Processes and CPUs are always this host's.
    pub hardware: Host,
}

impl Setup {
    /// Finds the programs and chooses their CPUs. It starts and changes nothing.
    pub fn fit(&self) -> Result<Layout, Error> {
        let jobs = self.jobs.iter().map(|job| &job.command);
        for command in [&self.service.command].into_iter().chain(jobs) {
            command.find(&self.folder).map_err(Error::Unsuitable)?;
        }
        let machine = topology::read("/".as_ref()).map_err(io::Error::other)?;
        let allowed = machine.restricted_to(&Thread::current().affinity()?);
        Layout::choose(&allowed, &self.cpus, self.load.threads).map_err(Error::Unsuitable)
    }
}

/// Runs trials of one setup.
pub(crate) struct Harness<'a> {
    setup: &'a Setup,
    layout: &'a Layout,
    site: &'a Site,
    custody: Custody,
}

impl<'a> Harness<'a> {
    /// Takes the journal, and undoes whatever an earlier experiment left in it.
    pub fn open(setup: &'a Setup, layout: &'a Layout, site: &'a Site) -> Result<Self, Error> {
        Ok(Self {
            setup,
            layout,
            site,
            custody: Custody::take(site)?,
        })
    }

    /// For the experiment's own changes to the host.
    pub fn journal(&self) -> &Journal {
        &self.custody.journal
    }

    /// Opens the counters that the host has.
    pub fn meters(&self) -> Result<Meters, Error> {
        Meters::open(&self.site.hardware)
    }

    /// Undoes what is still in the journal.
    pub fn close(self) -> Result<(), Error> {
        self.custody.settle()
    }
}

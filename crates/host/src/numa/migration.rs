//! Moving a process's memory a batch at a time. `migrate_pages` would stop a large process for
//! minutes.

use super::pages::Pages;
use crate::memory::field;
use crate::sched::{check, is_gone};
use crate::{Host, Process};
use cotenant_base::NodeId;
use std::io::{self, ErrorKind};

/// Each call that moves pages has every CPU drain its page lists, so fewer would not be gentler.
const BATCH_PAGES: usize = 1024;
/// One part in this many of a node's memory is left to those who live there.
const RESERVE: u64 = 16;
const MPOL_MF_MOVE: libc::c_int = 1 << 1;

/// How far a [`Migration`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Call [`Migration::step`] again.
    Moving,
    /// Every mapping has been looked at, or the process has exited.
    Done,
}

/// One pass over a process's memory, which moves to a node the pages that only it maps.
///
/// It is not in the journal, and is not undone: where a page lies is no setting, and Linux moves
/// pages by itself too. Move the threads first, or they go on taking memory from the old node.
#[derive(Debug)]
pub struct Migration {
    host: Host,
    process: Process,
    node: NodeId,
    /// `None` once it has ended.
    pages: Option<Pages>,
    moved: u64,
}

impl Migration {
    /// Prepares to move a process's memory. Nothing is moved yet.
    pub fn new(host: &Host, process: Process, node: NodeId) -> io::Result<Self> {
        let migration = Self {
            pages: Some(Pages::of(host, process.pid)?),
            host: host.clone(),
            process,
            node,
            moved: 0,
        };
        // Asked after the files were opened, so they are this process's.
        if !host.is_alive(process) {
            return Err(migration.ended(ErrorKind::NotFound, "it has exited"));
        }
        migration.room().map(|_| migration)
    }

    /// Moves at most 1,024 pages. An error ends the migration: [`ErrorKind::OutOfMemory`] if the
    /// node is full, and [`ErrorKind::PermissionDenied`] if the process may not use it.
    pub fn step(&mut self) -> io::Result<Progress> {
        let Some(mut pages) = self.pages.take() else {
            return Ok(Progress::Done);
        };
        let moved = (pages.next(BATCH_PAGES)).and_then(|batch| self.move_batch(batch));
        let Err(error) = moved else {
            self.pages = Some(pages).filter(|pages| !pages.is_done);
            return Ok(match self.pages {
                Some(_) => Progress::Moving,
                None => Progress::Done,
            });
        };
        let why = match error.raw_os_error() {
            None => return Err(error),
            _ if is_gone(&error) || self.host.resident(self.process.pid).is_none() => {
                return Ok(Progress::Done);
            }
            Some(libc::ENOMEM) => "the node is full",
            Some(libc::EACCES) => "its cpuset.mems does not allow that node",
            Some(libc::EPERM) => "that takes root, or CAP_SYS_PTRACE",
            Some(libc::ENODEV) => "the node is offline or has no memory",
            Some(libc::ENOSYS) => "that takes a kernel with CONFIG_MIGRATION",
            _ => &error.to_string(),
        };
        Err(self.ended(error.kind(), why))
    }

    /// The bytes that have been moved so far.
    pub fn moved(&self) -> u64 {
        self.moved
    }

    fn move_batch(&mut self, batch: Vec<usize>) -> io::Result<()> {
        let node = self.node.0 as i32;
        let places = batch.iter().zip(self.move_pages(&batch, None)?);
        // A negative place is an error: the page has gone, or is not one that can move.
        let elsewhere = places.filter(|(_, place)| *place >= 0 && *place != node);
        let batch: Vec<_> = elsewhere.map(|(address, _)| *address).collect();
        if batch.is_empty() {
            return Ok(());
        }
        let page = rustix::param::page_size() as u64;
        if self.room()? < batch.len() as u64 * page {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        let result = self.move_pages(&batch, Some(node));
        // What the move itself reports is incomplete once any page has been busy.
        let places = self.move_pages(&batch, None)?;
        self.moved += places.iter().filter(|place| **place == node).count() as u64 * page;
        result.map(drop)
    }

    /// Without a node it only asks where the pages are, which disturbs no other CPU.
    fn move_pages(&self, addresses: &[usize], node: Option<i32>) -> io::Result<Vec<i32>> {
        // The call takes only a pid, which cannot be given out again within these microseconds.
        if !self.host.is_alive(self.process) {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        let nodes = node.map(|node| vec![node; addresses.len()]);
        let mut places = vec![-libc::ENOENT; addresses.len()];
        // SAFETY: each array is null or has as many items as Linux is told, and it writes only to
        // the last. The addresses are the other process's, and moving a page keeps its contents.
        check(unsafe {
            libc::syscall(
                libc::SYS_move_pages,
                self.process.pid,
                addresses.len(),
                addresses.as_ptr(),
                nodes.as_ref().map_or(std::ptr::null(), Vec::as_ptr),
                places.as_mut_ptr(),
                MPOL_MF_MOVE,
            )
        })?;
        Ok(places)
    }

    /// The bytes that the node can take without swapping or dropping files that are in use.
    fn room(&self) -> io::Result<u64> {
        let file = format!("sys/devices/system/node/node{}/meminfo", self.node);
        let text = self.host.read(file).unwrap_or_default();
        let text = text.replace(&format!("Node {} ", self.node), "");
        let bytes = |name| field(&text, name).unwrap_or(0) << 10;
        let spare = bytes("MemFree:") + bytes("Inactive(file):");
        match bytes("MemTotal:") {
            0 => Err(self.ended(
                ErrorKind::InvalidInput,
                "this host has no such node with memory",
            )),
            total => Ok(spare.saturating_sub(total / RESERVE)),
        }
    }

    fn ended(&self, kind: ErrorKind, why: &str) -> io::Error {
        let (pid, node) = (self.process.pid, self.node);
        let text = format!("cannot move the memory of process {pid} to node {node}: {why}");
        io::Error::new(kind, text)
    }
}

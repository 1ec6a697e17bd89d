//! FUSE's requests, answered as kernfs would: nothing is cached, each write is one command, and no
//! file can be made or removed.

use crate::kernel::{Kernel, Refusal};
use crate::tree::{Node, join};
use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, TimeOrNow, WriteFlags,
};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub struct Files {
    kernel: Arc<Mutex<Kernel>>,
    /// An inode's number is 1 more than its path's place here.
    paths: Mutex<Vec<String>>,
    /// The text that each reader, by inode and thread, is part of the way through.
    readings: Mutex<HashMap<(INodeNo, u32), String>>,
}

impl Files {
    pub fn new(kernel: Arc<Mutex<Kernel>>) -> Self {
        Self {
            kernel,
            paths: vec![String::new()].into(),
            readings: Mutex::default(),
        }
    }

    fn path(&self, inode: INodeNo) -> String {
        self.paths.lock().unwrap()[inode.0 as usize - 1].clone()
    }

    fn child(&self, parent: INodeNo, name: &OsStr) -> String {
        join(&self.path(parent), &name.to_string_lossy())
    }

    fn node(&self, path: &str) -> Result<Node, Errno> {
        self.kernel.lock().unwrap().node(path).ok_or(Errno::ENOENT)
    }

    fn attributes(&self, path: &str) -> Result<FileAttr, Errno> {
        let (kind, perm) = match self.node(path)? {
            Node::Folder(_) => (FileType::Directory, 0o755),
            Node::Fixed(_) => (FileType::RegularFile, 0o444),
            _ => (FileType::RegularFile, 0o644),
        };
        let mut paths = self.paths.lock().unwrap();
        let known = paths.iter().position(|known| known == path);
        let index = known.unwrap_or_else(|| {
            paths.push(path.into());
            paths.len() - 1
        });
        Ok(FileAttr {
            ino: INodeNo(index as u64 + 1),
            size: 0,
            blocks: 0,
            atime: UNIX_EPOCH,
            mtime: UNIX_EPOCH,
            ctime: UNIX_EPOCH,
            crtime: UNIX_EPOCH,
            kind,
            perm,
            nlink: 1,
            uid: 0,
            gid: 0,
            rdev: 0,
            flags: 0,
            blksize: 4096,
        })
    }

    /// Runs a command, whose outcome becomes `last_cmd_status`.
    fn command(&self, run: impl FnOnce(&mut Kernel) -> Result<(), Refusal>) -> Result<(), Errno> {
        let mut kernel = self.kernel.lock().unwrap();
        kernel.status.clear();
        run(&mut kernel).map_err(|(error, status)| {
            kernel.status = status;
            error
        })
    }

    fn answer(entry: Result<FileAttr, Errno>, reply: ReplyEntry) {
        match entry {
            Ok(attributes) => reply.entry(&Duration::ZERO, &attributes, Generation(0)),
            Err(error) => reply.error(error),
        }
    }
}

impl Filesystem for Files {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        Self::answer(self.attributes(&self.child(parent, name)), reply);
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.attributes(&self.path(inode)) {
            Ok(attributes) => reply.attr(&Duration::ZERO, &attributes),
            Err(error) => reply.error(error),
        }
    }

    /// Truncating does nothing.
    fn setattr(
        &self,
        request: &Request,
        inode: INodeNo,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        _: Option<u64>,
        _: Option<TimeOrNow>,
        _: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        self.getattr(request, inode, None, reply);
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let (outer, path) = (self.path(parent), self.child(parent, name));
        let made = match outer.rsplit('/').next() {
            Some("" | "mon_groups") => self.command(|kernel| kernel.make(&path)),
            _ => Err(Errno::EPERM),
        };
        Self::answer(made.and_then(|()| self.attributes(&path)), reply);
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (path, mut kernel) = (self.child(parent, name), self.kernel.lock().unwrap());
        if !kernel.monitored.contains_key(&path) {
            return reply.error(Errno::EPERM);
        }
        kernel.remove(&path);
        reply.ok();
    }

    fn create(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        reply.error(Errno::EACCES);
    }

    fn unlink(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EPERM);
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_DIRECT_IO);
    }

    fn read(
        &self,
        request: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut readings = self.readings.lock().unwrap();
        let text = readings.entry((inode, request.pid())).or_default();
        if offset == 0 {
            let path = self.path(inode);
            match self.kernel.lock().unwrap().read(&path) {
                Some(now) => *text = now,
                None => return reply.error(Errno::ENODEV),
            }
        }
        let rest = text.as_bytes().get(offset as usize..).unwrap_or_default();
        reply.data(&rest[..rest.len().min(size as usize)]);
    }

    fn write(
        &self,
        request: &Request,
        inode: INodeNo,
        _: FileHandle,
        _: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let (path, text) = (self.path(inode), String::from_utf8_lossy(data));
        let written = self.command(|kernel| match kernel.node(&path) {
            Some(Node::Tasks(group)) => kernel.write_tasks(&group, &text, request.pid() as i32),
            Some(Node::Schemata(group)) => kernel.write_schemata(&group, &text),
            Some(Node::Mode(group)) => kernel.write_mode(&group, &text),
            Some(_) => Err((Errno::EACCES, String::new())),
            None => Err((Errno::ENODEV, String::new())),
        });
        match written {
            Ok(()) => reply.written(data.len() as u32),
            Err(error) => reply.error(error),
        }
    }

    fn readdir(
        &self,
        _: &Request,
        inode: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let path = self.path(inode);
        let Ok(Node::Folder(names)) = self.node(&path) else {
            return reply.error(Errno::ENOENT);
        };
        for (next, name) in (1..).zip(names).skip(offset as usize) {
            let entry = self.attributes(&join(&path, &name));
            if entry.is_ok_and(|entry| reply.add(entry.ino, next, entry.kind, name)) {
                break;
            }
        }
        reply.ok();
    }
}

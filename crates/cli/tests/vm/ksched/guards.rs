//! What the module refuses: callers with no privilege, and garbage.

use super::sleeper::Sleeper;
use super::{claim, last_error, obey};
use crate::machine::cpus;
use crate::rig::{NOBODY, wait_until};
use cotenant_abi::ksched_park;
use cotenant_base::CpuId;
use cotenant_host::ksched::{self, Badge, Command, DEVICE, Ksched, Unusable};
use cotenant_host::sched::Thread;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, opcode};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::AtomicU32;

const CLAIM: Opcode = opcode::none(0xc7, 1);
const KICK: Opcode = opcode::write::<[u64; 2]>(0xc7, 2);
const ENROL: Opcode = opcode::none(0xc7, 3);
const DISMISS: Opcode = opcode::none(0xc7, 4);
const RECALL: Opcode = opcode::write::<u64>(0xc7, 5);
const COUNT: Opcode = opcode::write::<[u64; 2]>(0xc7, 6);
const PARK: Opcode = opcode::write::<[u64; 2]>(0xc7, 8);
const PRIVILEGED: [Opcode; 5] = [KICK, ENROL, DISMISS, RECALL, COUNT];

fn ioctl(fd: BorrowedFd<'_>, request: Opcode, argument: usize) -> Result<i32, Errno> {
    // SAFETY: none of these requests writes through its argument.
    match unsafe { libc::ioctl(fd.as_raw_fd(), request as _, argument) } {
        ..0 => last_error(),
        result => Ok(result),
    }
}

fn map(fd: BorrowedFd<'_>, len: usize, offset: u64) -> Result<(), Errno> {
    let anywhere = std::ptr::null_mut();
    // SAFETY: the kernel chooses the address, so nothing is mapped over.
    unsafe { mmap(anywhere, len, ProtFlags::READ, MapFlags::SHARED, fd, offset) }.map(drop)
}

/// Runs `work` on a thread that has given up root.
fn as_nobody(work: impl FnOnce() + Send) {
    let nobody = rustix::process::Uid::from_raw(NOBODY);
    let work = || {
        rustix::thread::set_thread_res_uid(nobody, nobody, nobody).unwrap();
        work();
    };
    std::thread::scope(|scope| scope.spawn(work).join().unwrap());
}

#[test]
fn a_caller_with_no_privilege_cannot_open_the_device_whatever_its_mode_nor_claim_an_open_one() {
    let open = std::fs::File::open(DEVICE).unwrap();
    assert_eq!(open.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for mode in [0o666, 0o600] {
        std::fs::set_permissions(DEVICE, std::fs::Permissions::from_mode(mode)).unwrap();
        as_nobody(|| assert!(matches!(ksched::probe(), Err(Unusable::Forbidden))));
    }
    as_nobody(|| assert_eq!(ioctl(open.as_fd(), CLAIM, 0), Err(Errno::PERM)));
}

#[test]
fn a_task_can_only_park_itself() {
    let ksched = claim();
    let (parking, word) = (ksched.parking(), AtomicU32::new(1));
    let other = Sleeper::start(&ksched);
    as_nobody(|| {
        for request in PRIVILEGED.into_iter().chain([CLAIM]) {
            assert_eq!(
                ioctl(parking, request, other.badge.0 as usize),
                Err(Errno::NOTTY)
            );
        }
        assert!(map(parking, 4096, 0).is_err());
        assert!(!ksched_park(parking, &word, 1), "it is not enrolled");
    });
    ksched.enrol(Thread::current()).unwrap();
    assert!(ksched_park(parking, &word, 0), "the word has changed");
    let address = word.as_ptr().expose_provenance() as u64;
    for (request, error) in [
        ([0, 1], Errno::FAULT),
        ([u64::MAX - 3, 1], Errno::FAULT),
        ([address + 1, 1], Errno::INVAL),
        ([address, 1 << 32], Errno::INVAL),
    ] {
        assert_eq!(
            ioctl(parking, PARK, request.as_ptr().expose_provenance()),
            Err(error)
        );
    }
    assert_eq!(ioctl(parking, PARK, 0), Err(Errno::FAULT));
    other.await_parked();
}

#[test]
fn there_is_one_daemon_at_a_time_and_its_child_is_not_it() {
    let ksched = claim();
    assert!(matches!(Ksched::claim(), Err(Unusable::Claimed)));
    let second = std::fs::File::open(DEVICE).unwrap();
    for request in PRIVILEGED {
        assert_eq!(ioctl(second.as_fd(), request, 1), Err(Errno::PERM));
    }
    assert_eq!(map(second.as_fd(), 4096, 0), Err(Errno::PERM));

    let mut child = std::process::Command::new("true");
    let device = ksched.as_fd().as_raw_fd();
    // SAFETY: the closure makes one system call, on a descriptor that the child has inherited.
    unsafe {
        let enrol = move || match ioctl(BorrowedFd::borrow_raw(device), ENROL, 1) {
            Err(Errno::PERM) => Ok(()),
            _ => Err(Errno::INVAL.into()),
        };
        std::os::unix::process::CommandExt::pre_exec(&mut child, enrol);
    }
    assert!(child.status().unwrap().success());
    // Neither the child's close nor that of another file has ended the claim.
    drop(second);
    obey(&ksched, CpuId(1), Command::default()).unwrap();
}

#[test]
fn wrong_arguments_are_refused() {
    let ksched = claim();
    let (device, own) = (ksched.as_fd(), Thread::current().tid as usize);
    let (no_bitmap, huge) = ([0, 8], [u64::MAX; 1024]);
    let huge_kick = [huge.as_ptr().expose_provenance() as u64, u64::MAX];
    let at = |words: &[u64; 2]| words.as_ptr().expose_provenance();
    assert!(ioctl(device, ENROL, own).is_ok() && ioctl(device, KICK, at(&huge_kick)).is_ok());
    for (request, argument, error) in [
        (KICK, 0, Errno::FAULT),
        (KICK, at(&no_bitmap), Errno::FAULT),
        (ENROL, 0, Errno::INVAL),
        (ENROL, own | 1 << 32, Errno::INVAL),
        (ENROL, 2, Errno::INVAL),
        (ENROL, i32::MAX as usize, Errno::SRCH),
        (ENROL, own, Errno::EXIST),
        (DISMISS, 0, Errno::SRCH),
        (DISMISS, usize::MAX, Errno::SRCH),
        (RECALL, 0, Errno::FAULT),
        (RECALL, at(&[u64::MAX; 2]), Errno::SRCH),
        (COUNT, usize::MAX, Errno::FAULT),
        (COUNT, at(&[u64::MAX; 2]), Errno::INVAL),
        (PARK, at(&no_bitmap), Errno::NOTTY),
        (CLAIM, 0, Errno::BUSY),
    ] {
        assert_eq!(ioctl(device, request, argument), Err(error), "{request:x}");
    }
    assert!(map(device, 8192, 0).is_err() && map(device, 4096, 4096).is_err());
    let wake = Some((Badge(u32::MAX), 1));
    assert_eq!(
        obey(
            &ksched,
            CpuId(1),
            Command {
                wake,
                ..Command::default()
            }
        ),
        Err(Errno::SRCH)
    );
}

#[test]
fn garbage_in_the_lines_does_no_harm_and_the_next_daemon_starts_clean() {
    let (ksched, mut random) = (claim(), SmallRng::seed_from_u64(1));
    let workers = [(); 3].map(|()| Sleeper::start(&ksched));
    let words = ksched.lines().as_ptr().cast::<u32>().cast_mut();
    let kick = [0xffu64];
    let kick = [kick.as_ptr().expose_provenance() as u64, 8];
    for _ in 0..3000 {
        for word in 0..ksched.lines().len() * 16 {
            // Most commands are nearly right, so that they get past the first checks.
            let value = match (word % 16, random.random_range(0..8)) {
                (_, 0) | (0 | 4 | 5, _) => random.random(),
                (1, _) => random.random_range(1..=2) | random.random::<u32>() << 16,
                (2 | 3, _) => workers[random.random_range(0..3)].badge.0,
                _ => random.random_range(0..=255),
            };
            // SAFETY: the word is inside the lines, which no other thread of ours is using.
            unsafe { words.add(word).write_volatile(value) };
        }
        ioctl(ksched.as_fd(), KICK, kick.as_ptr().expose_provenance()).unwrap();
        std::hint::spin_loop();
    }
    assert!(
        workers
            .iter()
            .all(|worker| worker.thread.affinity().unwrap().len() == 1)
    );
    drop(ksched);
    workers.iter().for_each(Sleeper::await_end);

    let ksched = claim();
    let mut worker = Sleeper::start(&ksched);
    for cpu in cpus("0-7").iter() {
        wait_until("the line is free", || ksched.line(cpu).outcome().is_some());
        obey(&ksched, cpu, worker.wake()).unwrap();
        worker.await_spinning_on(cpu);
    }
}

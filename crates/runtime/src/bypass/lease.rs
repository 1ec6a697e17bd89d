//! Getting the queues, which takes a privilege that the task need not have.

use super::Network;
use crate::Error;
use cotenant_abi::client::{self, CallError};
use cotenant_abi::xdp::{self, Lease};
use cotenant_base::{XdpSetting, printable};
use std::io::{self, Write};
use std::net::UdpSocket;
use std::path::Path;
use std::time::{Duration, Instant};

/// Queues are only had at the start, so a busy daemon is asked again for this long.
const PERSISTENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(100);

/// Sets queues up in this process, in place of the daemon.
pub type Leaser = fn(&XdpSetting) -> Result<Lease, Error>;

/// Returns `None` if there is no daemon to ask and Linux can serve the same address and ports.
pub(crate) fn open(
    setting: &XdpSetting,
    leaser: Option<Leaser>,
    socket: Option<&Path>,
    workers: usize,
) -> Result<Option<Network>, Error> {
    let socket = socket.map_or_else(client::default_socket, Path::to_owned);
    let lease = match leaser {
        Some(leaser) => leaser(setting)?,
        None => match request(&socket, setting) {
            Ok(lease) => lease,
            Err(CallError::Refused(why)) => return Err(Error::Refused(why)),
            Err(absent) => return do_without(setting, &absent).map(|()| None),
        },
    };
    lease.link.warnings.iter().for_each(|warning| note(warning));
    Ok(Some(Network::new(lease.open()?, setting, workers)?))
}

fn request(socket: &Path, setting: &XdpSetting) -> Result<Lease, CallError> {
    let deadline = Instant::now() + PERSISTENCE;
    loop {
        match xdp::request(socket, setting) {
            Err(CallError::Busy(_)) if Instant::now() < deadline => std::thread::sleep(RETRY),
            answer => return answer,
        }
    }
}

fn do_without(setting: &XdpSetting, absent: &CallError) -> Result<(), Error> {
    let (interface, why) = (printable(&setting.interface), absent.to_string());
    let why = printable(&why);
    let is_foreign = |address: &_| UdpSocket::bind((*address, 0)).is_err();
    if let Some(address) = setting.address.filter(is_foreign) {
        let what = format!("only a daemon can give it {address} on {interface}, and {why}");
        return Err(io::Error::other(what).into());
    }
    note(&format!(
        "sockets use Linux, not AF_XDP on {interface}, as {why}"
    ));
    Ok(())
}

fn note(text: &str) {
    let line = format!("cotenant: note: {}\n", printable(text));
    let _ = io::stderr().write_all(line.as_bytes());
}

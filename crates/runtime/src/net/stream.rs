//! A connection.

use super::socket::{self, Socket};
use super::{Address, address, timeouts};
use crate::io::Interest;
use crate::request::note_sent;
use cotenant_base::Nanos;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketType};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

/// Linux refuses a call with more slices than this.
const MAX_SLICES: usize = libc::UIO_MAXIOV as usize;

/// A TCP connection. `&TcpStream` reads and writes too, so two threads can share one.
pub struct TcpStream(pub(super) Socket<std::net::TcpStream>);

impl TcpStream {
    /// Connects to the first of the addresses that accepts.
    pub fn connect(address: impl Address) -> io::Result<Self> {
        address::try_each(address, |address| Self::connect_by(address, Nanos::NEVER))
    }

    /// Connects, or fails with [`TimedOut`](io::ErrorKind::TimedOut). A timeout of zero is refused.
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_by(address, cotenant_abi::now() + timeouts::check(timeout)?)
    }

    fn connect_by(address: &SocketAddr, deadline: Nanos) -> io::Result<Self> {
        let socket = Socket::new(socket::open(address, SocketType::STREAM)?.into());
        // Asking again tells how the first attempt has fared.
        let connect = |socket: &_| match net::connect(socket, address) {
            Err(Errno::INPROGRESS | Errno::ALREADY) => Err(Errno::AGAIN),
            Err(Errno::ISCONN) => Ok(()),
            result => result,
        };
        match socket.retry_until(Interest::Write, || deadline, connect) {
            Ok(()) => Ok(Self(socket)),
            Err(Errno::AGAIN) => Err(Errno::TIMEDOUT.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// The other end's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.inner.peer_addr()
    }

    /// Waits for bytes as a read does, but leaves them to be read again.
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let peek = |socket: &_| net::recv(socket, &mut *buffer, RecvFlags::PEEK);
        Ok(self.0.retry(Interest::Read, peek)?.0)
    }

    /// Does [`write_all`](Write::write_all) and then [`read`](Read::read), as a server does with one
    /// reply and the next request. The first failure of either is returned.
    ///
    /// It costs less than the two calls while several threads are queued for an io_uring worker, if the
    /// socket has no read timeout. The worker then gathers their writes into one system call, so a
    /// write may wait for the turns of the next few threads. Otherwise it is made at once.
    #[inline]
    pub fn write_then_read(&self, mut bytes: &[u8], buffer: &mut [u8]) -> io::Result<usize> {
        let received = self.0.try_exchange(&mut bytes, buffer)?;
        let mut stream = self;
        stream.write_all(bytes)?;
        received.map_or_else(|| stream.read(buffer), Ok)
    }

    /// Turns Nagle's algorithm off or on. A service that cares for latency turns it off.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.0.inner.set_nodelay(nodelay)
    }

    /// Whether Nagle's algorithm is off.
    pub fn nodelay(&self) -> io::Result<bool> {
        self.0.inner.nodelay()
    }

    /// Closes one or both directions. A thread that is waiting to read then reads 0 bytes, and one
    /// that is waiting to write fails with [`BrokenPipe`](io::ErrorKind::BrokenPipe).
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.inner.shutdown(how)
    }
}

super::common_to_sockets!(TcpStream);
super::read_and_write_timeouts!(TcpStream);

impl Read for &TcpStream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.receive(buffer)?)
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let Some(first) = buffers.iter().position(|buffer| !buffer.is_empty()) else {
            return Ok(0);
        };
        let end = buffers.len().min(first + MAX_SLICES);
        let receive = |socket: &_| rustix::io::readv(socket, &mut buffers[first..end]);
        Ok(self.0.retry(Interest::Read, receive)?)
    }
}

impl Write for &TcpStream {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let send = |socket: &_| net::send(socket, bytes, SendFlags::NOSIGNAL);
        Ok(note_sent(self.0.retry(Interest::Write, send)?))
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let first = slices.iter().take_while(|slice| slice.is_empty()).count();
        let slices = &slices[first..slices.len().min(first + MAX_SLICES)];
        // `writev` would raise `SIGPIPE` on a closed connection.
        let flags = SendFlags::NOSIGNAL;
        let send = |socket: &_| net::sendmsg(socket, slices, &mut Default::default(), flags);
        Ok(note_sent(self.0.retry(Interest::Write, send)?))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for TcpStream {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }

    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        (&*self).read_vectored(buffers)
    }
}

impl Write for TcpStream {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The socket to one backend process, and the signals to it. Every call blocks, on the real clock.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::databases::Database;
use crate::wire::postgres::{Backend, BackendFrame, encode};

/// The longest that a backend may work on one statement, even on a heavily loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Connection {
    /// The backend's real process id.
    pub process: u32,
    /// The frame that opened the session, and the answer to it.
    pub startup: Bytes,
    pub greeting: Vec<BackendFrame>,
    socket: File,
    unsent: BytesMut,
    unread: BytesMut,
}

impl Connection {
    /// The inner error is the frame with which Postgres turned the session down.
    pub fn open(database: &Database, startup: Bytes) -> io::Result<Result<Self, BackendFrame>> {
        let (socket, unsent) = (dial(database)?.into(), BytesMut::from(&startup[..]));
        let mut this = Self {
            process: 0,
            startup,
            greeting: Vec::new(),
            socket,
            unsent,
            unread: BytesMut::new(),
        };
        loop {
            let frame = this.await_frame()?;
            match frame.message()? {
                Backend::BackendKeyData { process_id, .. } => this.process = process_id,
                Backend::Error(_) => return Ok(Err(frame)),
                Backend::ReadyForQuery(_) => return Ok(Ok(this)),
                Backend::Notice(_) => {}
                _ => this.greeting.push(frame),
            }
        }
    }

    /// They leave while replies are read, so that neither side can be stuck on a full socket.
    pub fn send(&mut self, messages: &[u8]) {
        self.unsent.extend_from_slice(messages);
    }

    /// The next frame, unless the backend is silent for `patience`. Its exit is `UnexpectedEof`.
    pub fn frame_within(&mut self, patience: Duration) -> io::Result<Option<BackendFrame>> {
        let mut chunk = [0; 8 << 10];
        loop {
            if let Some(frame) = BackendFrame::split(&mut self.unread)? {
                return Ok(Some(frame));
            }
            let mut wanted = PollFlags::POLLIN;
            if !self.unsent.is_empty() {
                match self.socket.write(&self.unsent) {
                    Ok(written) => self.unsent.advance(written),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    // The backend has gone, and its last words can still be read.
                    Err(_) => self.unsent.clear(),
                }
                wanted.set(PollFlags::POLLOUT, !self.unsent.is_empty());
            }
            let timeout = PollTimeout::try_from(patience).unwrap_or(PollTimeout::MAX);
            match poll(&mut [PollFd::new(self.socket.as_fd(), wanted)], timeout) {
                Ok(0) => return Ok(None),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            match self.socket.read(&mut chunk) {
                Ok(read @ 1..) => self.unread.extend_from_slice(&chunk[..read]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return Err(ErrorKind::UnexpectedEof.into()),
            }
        }
    }

    fn await_frame(&mut self) -> io::Result<BackendFrame> {
        self.frame_within(PATIENCE)?.ok_or_else(too_slow)
    }

    /// Runs SQL that waits for no lock, and gives its values, row after row. NULL is left out.
    pub fn query(&mut self, sql: &str) -> io::Result<Vec<String>> {
        self.send(&encode::query(sql));
        let mut values = Ok(Vec::new());
        loop {
            let frame = self.await_frame()?;
            match (frame.message(), &mut values) {
                (Ok(Backend::DataRow(row)), Ok(values)) => values.extend(texts(&row)),
                (Ok(Backend::Error(report)), _) => {
                    values = Err(io::Error::other(format!("{} ({})", report.message, report.code)));
                }
                (Ok(Backend::ReadyForQuery(_)), _) => return values,
                _ => {}
            }
        }
    }

    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        // Zero would mean this program's own process group.
        assert_ne!(self.process, 0, "Postgres names its backend before it is ready");
        Ok(kill(Pid::from_raw(self.process.cast_signed()), signal)?)
    }

    /// Ends the backend, stopped or not. It keeps its socket open until it has given up its locks.
    pub fn terminate(mut self) -> io::Result<()> {
        self.unsent.clear();
        self.signal(Signal::SIGTERM)?;
        // Unless it was stopped, it may be gone by now.
        _ = self.signal(Signal::SIGCONT);
        loop {
            match self.await_frame() {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                other => drop(other?),
            }
        }
    }
}

pub fn texts<'a>(row: &'a [Option<&[u8]>]) -> impl Iterator<Item = String> + 'a {
    row.iter().flatten().map(|value| String::from_utf8_lossy(value).into_owned())
}

pub fn too_slow() -> io::Error {
    let message = format!("Postgres worked on one statement for {PATIENCE:?} of real time");
    io::Error::new(ErrorKind::TimedOut, message)
}

/// The Unix socket is quicker, but its path may be too long to connect to.
fn dial(database: &Database) -> io::Result<OwnedFd> {
    if let Ok(socket) = UnixStream::connect(database.socket()) {
        socket.set_nonblocking(true)?;
        return Ok(socket.into());
    }
    let socket = TcpStream::connect(database.address())?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

//! The machine's limits on open files, ports and disk. Running into one is never the subject's fault.

use std::io;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::statvfs::statvfs;

use super::LiveError;

/// The usual soft limit of 256 or 1024 is too few for the sockets of many runs.
const WANTED_FILES: u64 = 16_384;
/// What the harness has open besides its runs.
const OWN_FILES: u64 = 32;
/// What a typical run has open. One that needs more, and meets the limit, is played again alone.
const FILES_PER_RUN: u64 = 96;
/// Postgres adds to its log in files of 16 MiB, so with less room than this its writes may fail.
const MIN_DISK_BYTES: u64 = 32 << 20;

/// These limits belong to the whole process, so a shortage in one run casts doubt on all the others.
static SHORTAGES: AtomicU64 = AtomicU64::new(0);
static LATEST_ERRNO: AtomicI32 = AtomicI32::new(0);

/// Raises the limit on open files as far as it may, and gives the number of runs that fit in it.
pub(super) fn runs_that_fit() -> Result<usize, LiveError> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(io::Error::from)?;
    let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(WANTED_FILES.min(hard)), hard);
    match open_files().saturating_sub(OWN_FILES) / FILES_PER_RUN {
        0 => Err(LiveError::Shortage(format!(
            "the limit on open files is {}, and one run needs {}: raise it with `ulimit -n`",
            open_files(),
            OWN_FILES + FILES_PER_RUN
        ))),
        runs => Ok(usize::try_from(runs).unwrap_or(usize::MAX)),
    }
}

fn open_files() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}

/// Fails if the databases, which keep their files in the temporary folder, may not be able to write.
pub(super) fn check_disk() -> Result<(), LiveError> {
    let needed = MIN_DISK_BYTES >> 20;
    if getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(soft, _)| soft < MIN_DISK_BYTES) {
        return Err(LiveError::Shortage(format!(
            "the limit on a file's size is below the {needed} MiB that the databases need on disk: raise it with `ulimit -f`"
        )));
    }
    let folder = std::env::temp_dir();
    let Ok(disk) = statvfs(&folder) else { return Ok(()) };
    let room = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    if disk.blocks() > 0 && room < u128::from(MIN_DISK_BYTES) {
        return Err(LiveError::Shortage(format!(
            "no space is left on the disk: {} has less than {needed} MiB free. Make room, or set TMPDIR to another folder",
            folder.display()
        )));
    }
    Ok(())
}

/// Takes note of `error` if it is a shortage. It is then certain to reach a [`Watch`], even if the
/// caller can only treat it as a broken connection.
pub(super) fn note(error: &io::Error) {
    if let Some(errno) = error.raw_os_error().filter(|&it| cause(Errno::from_raw(it)).is_some()) {
        LATEST_ERRNO.store(errno, Ordering::SeqCst);
        SHORTAGES.fetch_add(1, Ordering::SeqCst);
    }
}

fn cause(errno: Errno) -> Option<String> {
    Some(match errno {
        Errno::EMFILE => {
            format!("too many open files: the limit is {}. Raise it with `ulimit -n`", open_files())
        }
        Errno::ENFILE => "too many open files on the whole machine".to_owned(),
        Errno::EADDRNOTAVAIL | Errno::EADDRINUSE => {
            "no local port is free. Widen the range of ephemeral ports, or lower --jobs".to_owned()
        }
        Errno::ENOMEM | Errno::ENOBUFS => "out of memory. Lower --jobs".to_owned(),
        Errno::EAGAIN => "too many processes. Raise `ulimit -u`, or lower --jobs".to_owned(),
        _ => return None,
    })
}

/// Looks out for shortages from the moment that it is made.
pub(super) struct Watch(u64);

impl Watch {
    pub fn start() -> Self {
        Self(SHORTAGES.load(Ordering::SeqCst))
    }

    /// Passes `outcome` on, unless a shortage may have caused it.
    pub fn vouch_for<T>(self, outcome: Result<T, LiveError>) -> Result<T, LiveError> {
        match &outcome {
            Err(LiveError::Interrupted) => return outcome,
            Err(LiveError::System(error)) => note(error),
            _ => {}
        }
        let latest = Errno::from_raw(LATEST_ERRNO.load(Ordering::SeqCst));
        match cause(latest).filter(|_| SHORTAGES.load(Ordering::SeqCst) != self.0) {
            Some(cause) => Err(LiveError::Shortage(cause)),
            None => check_disk().and(outcome),
        }
    }
}

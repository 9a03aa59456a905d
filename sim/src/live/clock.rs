//! A server's time of day, moved by libfaketime. Its monotonic clock is left alone, as a real step
//! of the clock leaves it.

use std::cell::Cell;
use std::fs::{self, File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use tempfile::TempDir;

/// Names the library's file, where it is in none of the usual places.
const OVERRIDE: &str = "IDEMLAB_LIBFAKETIME";
const INSTALLED: &str = "faketime/libfaketimeMT.so.1";
const PRELOADED: &str = "libfaketime-idemlab.so";

/// Version 0.9.10, which most distributions have, has no switch for two things that harm a subject.
/// So the first mention of each is spoilt in a private copy:
/// - Its `clock_nanosleep` fails a sleep on the monotonic clock, such as Python's `time.sleep`. Under
///   another name, it no longer takes the place of the C library's.
/// - It leaves shared memory behind when a process is killed. It does without if the name is invalid.
const EDITS: [(&[u8], &[u8]); 2] =
    [(b"clock_nanosleep\0", b"Clock_nanosleep\0"), (b"/faketime_sem_", b"/faketime/sem_")];

/// A copy of libfaketime for servers to preload.
pub(super) struct Faketime(TempDir);

impl Faketime {
    /// `None` if it is not installed.
    pub fn find() -> io::Result<Option<Self>> {
        let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        let usual = [&debian, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
        let places = match env::var_os(OVERRIDE) {
            Some(file) => vec![PathBuf::from(file)],
            None => usual.map(|folder| Path::new(folder).join(INSTALLED)).into(),
        };
        let Some(file) = places.iter().find(|file| file.is_file()) else { return Ok(None) };
        let mut library = fs::read(file)?;
        for (old, new) in EDITS {
            if let Some(at) = library.windows(old.len()).position(|bytes| bytes == old) {
                library[at..at + old.len()].copy_from_slice(new);
            }
        }
        let folder = tempfile::Builder::new().prefix("idemlab-clock-").tempdir()?;
        fs::write(folder.path().join(PRELOADED), library)?;
        Ok(Some(Self(folder)))
    }

    /// Where the copy is, and every clock's file.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// The variables that make a process go by `clock`.
    pub fn variables(&self, clock: &Clock) -> Vec<(&'static str, String)> {
        let before = |name, first: &str| match env::var(name) {
            Ok(rest) if !rest.is_empty() => (name, format!("{first}:{rest}")),
            _ => (name, first.to_owned()),
        };
        vec![
            // A path in `LD_PRELOAD` could have no space in it.
            before("LD_LIBRARY_PATH", &self.0.path().to_string_lossy()),
            before("LD_PRELOAD", PRELOADED),
            ("FAKETIME", String::new()),
            ("FAKETIME_TIMESTAMP_FILE", clock.file().to_string_lossy().into_owned()),
            ("FAKETIME_NO_CACHE", "1".to_owned()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
            ("FAKETIME_FORCE_MONOTONIC_FIX", "0".to_owned()),
            ("NO_FAKE_STAT", "1".to_owned()),
        ]
    }
}

/// The file from which libfaketime reads a server's skew, each time that the server asks the time.
pub(super) struct Clock {
    folder: TempDir,
    skew_millis: Cell<i64>,
}

impl Clock {
    pub fn new(faketime: &Faketime) -> io::Result<Self> {
        let clock = Self { folder: TempDir::new_in(faketime.folder())?, skew_millis: Cell::new(0) };
        clock.shift(0).map(|()| clock)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("skew")
    }

    pub fn shift(&self, millis: i64) -> io::Result<()> {
        self.skew_millis.set(self.skew_millis.get() + millis);
        // A rename, so that no server reads half of it.
        let next = self.folder.path().join("next");
        fs::write(&next, format!("{:+.3}\n", self.skew_millis.get() as f64 / 1000.0))?;
        fs::rename(next, self.file())
    }

    /// Does `work`, and says whether the server asked libfaketime for the time meanwhile.
    pub async fn is_read_during<T>(&self, work: impl Future<Output = T>) -> io::Result<(bool, T)> {
        let long_ago = SystemTime::UNIX_EPOCH;
        File::open(self.file())?.set_times(FileTimes::new().set_accessed(long_ago))?;
        let outcome = work.await;
        Ok((fs::metadata(self.file())?.accessed()? > long_ago, outcome))
    }
}

//! Tells a leak from the ups and downs of garbage collectors, allocators and pools.
//!
//! The first fifth of a soak is left for warming up, and for caches to fill: a key expires sooner.
//! The rest is cut into four parts, and each has a floor, its lowest sample. A leak raises every
//! floor above the one before, while a heap or a pool that grows does so in a step and then stays.

use std::rc::Rc;
use std::time::Duration;

use crate::live::census::{Census, Usage};
use crate::live::fleet::Fleet;
use crate::live::process::Server;
use crate::profile::Profile;
use crate::report::Report;

const PARTS: usize = 4;
/// What the memory of one garbage-collected server may creep up by, with no leak.
const CREEP_KIB: u64 = 12 << 10;
/// A server under faults has bursts, which leave its heap larger.
const CREEP_UNDER_FAULTS_KIB: u64 = 48 << 10;
/// The reference has no collector, and may grow only by this fraction of its size.
const REFERENCE_CREEP: u64 = 5;
/// A rise of less than this many bytes a key is no leak.
const BYTES_PER_KEY: u64 = 400;
/// The same for connections to the databases, and for open files. Faults empty and refill pools.
const HANDLES_CREEP: [u64; 2] = [6, 60];
const HANDLES_CREEP_UNDER_FAULTS: [u64; 2] = [30, 150];
/// No server takes less over a key. Processes that do are only its wrappers.
const LEAST_CPU_PER_KEY: Duration = Duration::from_micros(10);

/// What some servers have together, at one time.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    usage: Usage,
    connections: u64,
    /// How many keys they have served.
    keys: u64,
}

impl Sample {
    /// `None` if one of `servers` is dead.
    pub async fn take(
        fleet: &Fleet<'_>,
        servers: &[Rc<Server>],
        census: &mut Census,
        keys: u64,
    ) -> Option<Self> {
        let mut sample = Self { keys, ..Self::default() };
        for server in servers {
            sample.usage = sample.usage + server.usage(census).await?;
            sample.connections += fleet.stage.faults.connections_of(server.id) as u64;
        }
        Some(sample)
    }
}

#[derive(Clone, Copy)]
struct Floors([u64; PARTS]);

impl Floors {
    /// `None` if there are too few samples.
    fn of(samples: &[Sample], gauge: impl Fn(&Sample) -> u64) -> Option<Self> {
        let warm = &samples[samples.len() / 5..];
        let part = |n: usize| &warm[n * warm.len() / PARTS..(n + 1) * warm.len() / PARTS];
        let floors = (0..PARTS).map(|n| part(n).iter().map(&gauge).min());
        floors.collect::<Option<Vec<_>>>()?.try_into().ok().map(Self)
    }

    fn rise(self) -> u64 {
        self.0[PARTS - 1].saturating_sub(self.0[0])
    }

    /// Whether it rose from each part to the next by more than that step's share of `creep`.
    fn is_leak(self, creep: u64) -> bool {
        self.0.windows(2).all(|two| two[1] > two[0] + creep / (PARTS as u64 - 1))
    }

    fn tell(self, what: &str, creep: u64, detail: &str, report: &mut Report) {
        let floors = self.0.map(|floor| floor.to_string()).join(", ");
        let line =
            format!("{what}, at least, in each fifth of the soak after the first: {floors}.");
        match self.is_leak(creep) {
            true => report.fail(format!("{line} That is a leak{detail}.")),
            false => report.note(line),
        }
    }
}

/// Reports on the server of the judged fleet that is never killed.
pub(super) fn of_server_1(samples: &[Sample], profile: &Profile, report: &mut Report) {
    let Some(memory) = Floors::of(samples, |it| it.usage.resident_kib) else { return };
    let creep =
        if profile.is_reference { memory.0[0] / REFERENCE_CREEP } else { CREEP_UNDER_FAULTS_KIB };
    memory.tell("KiB resident in server 1", creep, " of memory", report);
    of_connections(samples, "server 1", HANDLES_CREEP_UNDER_FAULTS, report);
}

/// Reports on the two servers that served many keys.
pub(super) fn at_volume(samples: &[Sample], report: &mut Report) {
    let floors = |gauge: fn(&Sample) -> u64| Floors::of(samples, gauge);
    let (Some(memory), Some(keys), [first, .., last]) =
        (floors(|it| it.usage.resident_kib), floors(|it| it.keys), samples)
    else {
        return;
    };
    report.count("keys_served_at_volume", last.keys);
    if keys.rise() == 0 {
        return report.doubt("The two servers at volume stopped serving keys.".to_owned());
    }
    of_connections(samples, "the two servers at volume", HANDLES_CREEP, report);
    if last.usage.cpu.saturating_sub(first.usage.cpu) < LEAST_CPU_PER_KEY * last.keys as u32 {
        return report.doubt(
            "Memory was not watched: the processes that serve are outside the group of `command`, \
             and none that this user may read has IK_INSTANCE in its environment."
                .to_owned(),
        );
    }
    let creep = (2 * CREEP_KIB).max(keys.rise() * BYTES_PER_KEY / 1024);
    let per_key = |kib: u64| kib * 1024 / keys.rise();
    let detail = format!(" of memory, of about {} bytes a key", per_key(memory.rise()));
    memory.tell("KiB resident in the two servers at volume", creep, &detail, report);
    report.note(format!("Memory that grew by less than {} bytes a key passed.", per_key(creep)));
}

fn of_connections(
    samples: &[Sample],
    whose: &str,
    [connections, files]: [u64; 2],
    report: &mut Report,
) {
    let mut tell = |what, creep, gauge: fn(&Sample) -> u64| {
        if let Some(floors) = Floors::of(samples, gauge) {
            floors.tell(&format!("{what} of {whose}"), creep, "", report);
        }
    };
    tell("Database connections", connections, |it| it.connections);
    tell("Open files and sockets", files, |it| it.usage.open_files);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten minutes at 200 keys a second, with this many KiB resident at each second.
    fn failures(resident_kib: impl Fn(u64) -> u64) -> Vec<String> {
        let samples = Vec::from_iter((0..600).map(|second| {
            let cpu = Duration::from_millis(100 * second);
            let usage = Usage { resident_kib: resident_kib(second), open_files: 9, cpu };
            Sample { usage, connections: 4, keys: 200 * second }
        }));
        let mut report = Report::new("soak");
        at_volume(&samples, &mut report);
        serde_json::from_value(report.json()["failures"].clone()).unwrap()
    }

    /// Collected every 40 s.
    fn garbage(second: u64) -> u64 {
        100_000 + second % 40 * 2_000
    }

    #[test]
    fn a_kib_a_key_shows_through_the_garbage() {
        let found = failures(|second| garbage(second) + 200 * second);
        assert!(found[0].ends_with("a leak of memory, of about 1024 bytes a key."), "{found:?}");
    }

    #[test]
    fn a_heap_that_grows_once_hides_no_leak() {
        assert_eq!(
            failures(|second| 200 * second + if second > 300 { 900_000 } else { 0 }).len(),
            1
        );
    }

    #[test]
    fn garbage_a_heap_that_grows_once_a_cache_that_fills_and_slow_creep_are_no_leak() {
        let lawful: [fn(u64) -> u64; _] = [
            garbage,
            |second| garbage(second) + if second > 300 { 200_000 } else { 0 },
            |second| garbage(second) + 1_000 * second.min(160),
            |second| garbage(second) + 50 * second,
        ];
        assert_eq!(lawful.map(failures).concat(), [""; 0]);
    }
}

//! The page of results, which is printed as it grows.

use std::time::Duration;

pub struct Sheet {
    filter: Option<String>,
    text: String,
}

/// What a figure has to be.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// It is there to compare with.
    None,
}

impl Sheet {
    pub fn new(versions: &[String], filter: Option<String>) -> Self {
        let cores = std::thread::available_parallelism().unwrap();
        let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model =
            processors.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
        let mut sheet = Self { filter, text: String::new() };
        sheet.say(format!(
            "# Benchmarks\n\nWritten by `cargo bench --bench targets` on {cores} cores of {}, which the \
             databases share: {}, with fsync on. [The method](../docs/benchmarks.md) says what each floor is.",
            model.unwrap_or(std::env::consts::ARCH),
            versions.join(" and "),
        ));
        sheet
    }

    /// Begins a section, unless the filter leaves it out.
    pub fn begins(&mut self, title: &str) -> bool {
        let is_wanted = self.filter.as_ref().is_none_or(|word| title.to_lowercase().contains(word));
        if is_wanted {
            self.say(format!(
                "\n## {title}\n\n| What | Measured | Figure | Target | |\n|---|---|--:|---|---|"
            ));
        }
        is_wanted
    }

    pub fn row(
        &mut self,
        what: impl std::fmt::Display,
        measured: String,
        figure: f64,
        target: Target,
    ) {
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let (target, verdict) = match target {
            Target::AtMost(most) => (format!("at most {most}"), verdict(figure <= most)),
            Target::AtLeast(least) => (format!("at least {least}"), verdict(figure >= least)),
            Target::None => (String::new(), ""),
        };
        let decimals = if figure < 100.0 && figure.fract() != 0.0 { 2 } else { 0 };
        self.say(format!("| {what} | {measured} | {figure:.decimals$} | {target} | {verdict} |"));
    }

    /// A row whose figure is how many times as long as `floor` the other time is.
    pub fn ratio(
        &mut self,
        what: impl std::fmt::Display,
        [time, floor]: [Duration; 2],
        target: Target,
    ) {
        self.row(
            what,
            format!("{time:.2?} against {floor:.2?}"),
            time.div_duration_f64(floor),
            target,
        );
    }

    fn say(&mut self, line: String) {
        println!("{line}");
        self.text += &(line + "\n");
    }

    pub fn save(self, path: &str) {
        if self.filter.is_none() {
            std::fs::write(path, self.text).unwrap();
        }
    }
}

/// The times of two sides, each of which goes first in every other round.
pub async fn in_turns(
    rounds: usize,
    one: impl AsyncFn() -> Duration,
    other: impl AsyncFn() -> Duration,
) -> [Vec<Duration>; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for side in [0, 1, 1, 0].into_iter().cycle().take(2 * rounds) {
        times[side].push(if side == 0 { one().await } else { other().await });
    }
    times
}

pub fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

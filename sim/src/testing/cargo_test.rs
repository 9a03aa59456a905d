//! The test that is running: what its environment asks for, and the command that runs it again.

use std::env;
use std::path::PathBuf;

use super::Failure;
use crate::terms::shell_words;

const SCENARIO: &str = "IDEMLAB_SCENARIO";
const SEED: &str = "IDEMLAB_SEED";
const SEEDS: &str = "IDEMLAB_SEEDS";
const OUT: &str = "IDEMLAB_OUT";
/// As for `idemlab sim --seed`: a scenario file has to hold it.
const SEED_LIMIT: u64 = 1 << 62;

/// What to run.
pub(super) struct Selection {
    /// `None` for all the built-in ones.
    pub scenarios: Option<Vec<String>>,
    pub first_seed: u64,
    pub seeds: u64,
}

impl Selection {
    /// What the test asks for, unless the environment asks for something else.
    pub fn new(scenarios: Option<Vec<String>>, seeds: u64) -> Result<Self, Failure> {
        let (scenario, seed, count) = (variable(SCENARIO), number(SEED)?, number(SEEDS)?);
        if scenario.is_none() && seed.is_none() {
            return Ok(Self { scenarios, first_seed: 0, seeds: count.unwrap_or(seeds) });
        }
        Ok(Self {
            scenarios: Some(Vec::from_iter(scenario)),
            first_seed: seed.unwrap_or(0),
            seeds: count.unwrap_or(seed.is_some().into()),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|it| !it.is_empty()).map(|it| it.to_string_lossy().into_owned())
}

fn number(name: &str) -> Result<Option<u64>, Failure> {
    let read = |text: String| {
        let number = text.parse().ok().filter(|&number| number < SEED_LIMIT);
        number.ok_or_else(|| {
            Failure::new(format!("{name} must be a whole number below 2^62, and is `{text}`."))
        })
    };
    variable(name).map(read).transpose()
}

/// The test harness names a test's thread after it.
fn test_name() -> Option<String> {
    std::thread::current().name().filter(|&name| name != "main").map(str::to_owned)
}

/// Where to save this test's report, if one is wanted.
pub(super) fn report_folder() -> Option<PathBuf> {
    let name = test_name().unwrap_or_else(|| "simulation".to_owned());
    Some(PathBuf::from(variable(OUT)?).join(name.replace("::", "-")))
}

/// Gives the command that runs this test on what `idemlab sim` would pick by the words `selector`.
pub(super) fn command() -> impl Fn(&[&str]) -> String + Send + Sync + 'static {
    let mut words = vec!["cargo".to_owned(), "test".to_owned()];
    words.extend(variable("CARGO_PKG_NAME").into_iter().flat_map(|name| ["-p".to_owned(), name]));
    if let Some(name) = test_name() {
        words.extend(["--".to_owned(), "--exact".to_owned(), name]);
        words.extend(env::args().filter(|it| it == "--ignored" || it == "--include-ignored"));
    }
    let cargo = shell_words(words);
    move |selector| match selector {
        ["--seed", seed] => format!("{SEED}={seed} {cargo}"),
        [scenario] => format!("{SCENARIO}={} {cargo}", shell_words([scenario])),
        _ => cargo.clone(),
    }
}

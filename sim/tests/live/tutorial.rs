//! Follows docs/tutorial.md from an empty folder.
//!
//! Each line of an `sh` block is run in order, and must succeed unless it ends in `# exits with 1`.
//! A `text` block shows some of what the `sh` block before it prints.

use std::path::Path;
use std::process::Command;

use libtest_mimic::Trial;

use crate::desk::{Desk, IDEMLAB, assert_says, trial};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md");
/// Stands in for the download that `npm install` makes.
const INSTALLED: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/subjects/node/node_modules");

pub fn trials() -> Vec<Trial> {
    vec![trial("tutorial::finds_and_fixes_a_bug", &["node", INSTALLED], follow)]
}

fn follow(desk: &Desk) {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut printed = String::new();
    let mut compared = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (fence, lines) = block.split_once('\n').unwrap();
        match fence {
            "sh" => printed = lines.lines().map(|line| run(desk, line)).collect::<String>(),
            "text" => {
                let words = single_spaced(&printed);
                for line in lines.lines().filter(|line| is_the_same_in_every_run(line)) {
                    assert_says(&words, &[single_spaced(line).as_str()]);
                    compared += 1;
                }
            }
            other => panic!("a block that is fenced as `{other}` would go untested"),
        }
    }
    assert!(compared >= 20, "only {compared} lines of output were compared");
}

/// Runs one line as a shell would, and gives all that it printed.
fn run(desk: &Desk, line: &str) -> String {
    if line == "npm install" {
        std::os::unix::fs::symlink(INSTALLED, desk.path("node_modules")).unwrap();
        return String::new();
    }
    let programs = Path::new(IDEMLAB).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let output = Command::new("sh")
        .args(["-c", line])
        .current_dir(desk.path(""))
        .env("PATH", path)
        .env("TMPDIR", desk.path("tmp"))
        .env_remove("GITHUB_ACTIONS")
        .output()
        .unwrap();
    let status = output.status.code();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let expected = i32::from(line.ends_with("# exits with 1"));
    assert_eq!(status, Some(expected), "{line}\n{printed}");
    printed
}

/// Times and random tokens differ between runs, and a busy machine can leave a promise untested.
/// `...` stands for lines that are left out.
fn is_the_same_in_every_run(line: &str) -> bool {
    let start = line.trim_start_matches([' ', '*', '>']);
    let is_a_step = start.starts_with(|first: char| first.is_ascii_digit());
    let varies = is_a_step || line.contains(" ms") || line.contains(" promises ");
    !(start.is_empty() || start == "..." || varies)
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

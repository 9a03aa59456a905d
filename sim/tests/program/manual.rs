//! Runs the manual. A block fenced as `sh tested` must succeed line by line, and one fenced as
//! `toml scenario` must pass.

use std::path::{Path, PathBuf};

use super::{Folder, ONE_PAIR};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir("../docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(["../README.md".into()]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn blocks(fence: &str) -> Vec<String> {
    let of_page = |(_, text): (PathBuf, String)| {
        let block = |rest: &str| rest.split("```").next().unwrap().to_owned();
        text.split(&format!("```{fence}\n")).skip(1).map(block).collect::<Vec<_>>()
    };
    let blocks: Vec<String> = pages().into_iter().flat_map(of_page).collect();
    assert!(!blocks.is_empty(), "no block is fenced as `{fence}`");
    blocks
}

#[test]
fn the_commands_in_the_manual_succeed() {
    for block in blocks("sh tested") {
        let folder = Folder::new();
        for line in block.lines() {
            let outcome = folder.idemlab(line.strip_prefix("idemlab ").unwrap());
            assert_eq!(outcome.status, 0, "{line}: {outcome:?}");
        }
    }
}

#[test]
fn the_scenarios_in_the_manual_pass() {
    for block in blocks("toml scenario") {
        let folder = Folder::new();
        folder.write("sample.toml", block);
        assert_eq!(folder.json(&format!("sim sample.toml {ONE_PAIR}"), 0)["verdict"], "pass");
    }
}

#[test]
fn the_manual_names_every_rule_and_fault() {
    let listed = Folder::new().json("list", 0);
    for (topic, page) in [("rules", "../docs/rules.md"), ("faults", "../docs/scenarios.md")] {
        let text = std::fs::read_to_string(page).unwrap();
        for entry in listed[topic].as_array().unwrap() {
            assert!(
                text.contains(&format!("`{}`", entry["name"].as_str().unwrap())),
                "{page} lacks {entry}"
            );
        }
    }
}

#[test]
fn every_relative_link_leads_somewhere() {
    for (page, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.starts_with("https://")) {
            assert!(
                page.parent().unwrap_or(Path::new(".")).join(target).exists(),
                "{}: {target}",
                page.display()
            );
        }
    }
}

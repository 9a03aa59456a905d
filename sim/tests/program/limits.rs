//! The harness's own troubles, under real limits.

use crate::{Folder, ONE_PAIR};

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_run() {
    let folder = Folder::new();
    folder.write("file", "");
    std::os::unix::fs::symlink("nowhere/at-all", folder.path("dangling")).unwrap();
    std::fs::create_dir(folder.path("blocked")).unwrap();
    folder.write("blocked/runs", "");
    // Each run would take an hour.
    for out in ["file/below", "dangling", "blocked", "/dev/null/below"] {
        let message = folder.refusal(&format!("sim --for 1h --out {out}"));
        assert!(message.contains(out), "{message}");
    }
    let no_room = folder.idemlab_under("ulimit -f 0", "sim --for 1h");
    assert_eq!(no_room.status, 2);
    assert!(no_room.err.contains("File too large"), "{no_room:?}");
    assert!(!folder.path("reports").exists());
}

#[test]
fn a_report_that_outgrows_the_disk_is_still_printed() {
    let exit = Folder::new().idemlab_under("ulimit -f 1", &format!("sim core {ONE_PAIR}"));
    assert_eq!(exit.status, 2);
    assert!(exit.out.contains("PASS") && exit.err.contains("File too large"), "{exit:?}");
}

#[test]
fn a_scenario_that_is_too_large_in_total_is_refused() {
    let folder = Folder::new();
    let long_path = format!("path = '/{}'", "x".repeat(60_000));
    for part in ["body_length = 250000", "answer = 'large'", &long_path] {
        folder.write("big.toml", format!("steps = [{{ send = 'a', copies = 20000, {part} }}]"));
        let exit = folder.idemlab_under("ulimit -v 2000000", "sim big.toml");
        assert_eq!(exit.status, 2);
        assert!(exit.err.contains("big.toml:1") && exit.err.contains("in total"), "{exit:?}");
    }
}

#[test]
fn a_name_is_suggested_only_if_it_is_close() {
    let folder = Folder::new();
    for command in ["sim zzzzzzzz", "sim --mutant zzzzzzzz"] {
        assert!(!folder.refusal(command).contains("did you mean"), "{command}");
    }
    assert!(folder.refusal("sim notif").contains("did you mean `notifications`?"));
}

use super::{Folder, ONE_PAIR, STORY};

#[test]
fn a_scenario_saved_on_windows_under_an_odd_name_plays_the_same() {
    let (clean, odd) = (Folder::new(), Folder::new());
    let name = "scénario no 1.toml";
    clean.write(name, STORY);
    odd.write(name, format!("\u{feff}{}", STORY.replace('\n', "\r\n")));
    let command = format!("sim '{name}' {ONE_PAIR}");
    assert_eq!(odd.json(&command, 0), clean.json(&command, 0));
}

#[test]
fn a_misspelt_scenario_name_gets_the_nearest() {
    let message = Folder::new().refusal("sim notifications/droped");
    assert!(message.contains("did you mean `notifications/dropped`?"), "{message}");
}

#[test]
fn a_file_that_is_missing_huge_or_not_text_is_refused() {
    let folder = Folder::new();
    folder.write("huge.toml", vec![b' '; 5 << 20]);
    folder.write("binary.toml", [0xff, 0xfe, b'a', 0]);
    assert!(folder.refusal("sim missing.toml").contains("missing.toml: No such file"));
    assert!(folder.refusal("sim huge.toml").contains("limit of 4 MiB"));
    assert!(folder.refusal("sim binary.toml").contains("save it as UTF-8"));
}

#[test]
fn an_error_that_quotes_a_file_holds_no_escape_sequence() {
    let folder = Folder::new();
    folder.write("story.toml", STORY.replace("replays = \"first\"", r#"replays = "\u001b[2J""#));
    let message = folder.refusal("sim story.toml");
    assert!(message.contains("story.toml:6") && !message.contains('\u{1b}'), "{message}");
}

#[test]
fn a_history_that_is_cut_off_newer_or_incoherent_says_so() {
    let folder = Folder::new();
    folder.json(&format!("sim requests/replay {ONE_PAIR} --out out"), 0);
    let history = folder.read("out/runs/requests-replay.valkey-valkey.jsonl");
    let without_last_line = &history[..history.trim_end().rfind('\n').unwrap()];
    let cases = [
        (without_last_line.to_owned(), "cut off"),
        (without_last_line[..without_last_line.len() - 9].to_owned(), "cut off"),
        (history.replacen("\"format\":2", "\"format\":3", 1), "use a newer idemlab"),
        (
            history.replacen(
                "\"event\":\"answered\",\"request\":0",
                "\"event\":\"answered\",\"request\":77",
                1,
            ),
            "request 77",
        ),
        (String::new(), "empty"),
    ];
    for (content, cause) in cases {
        folder.write("history.jsonl", content);
        let message = folder.refusal("check history.jsonl");
        assert!(message.contains(cause), "{message}");
    }
    folder.write("history.jsonl", format!("\u{feff}{}\r\n", history.replace('\n', "\r\n")));
    assert_eq!(folder.json("check history.jsonl", 0)["verdict"], "pass");
}

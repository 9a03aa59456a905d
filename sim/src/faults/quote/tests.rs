use bytes::Bytes;

use super::{Quote, Quoted, Transcriber};
use crate::history::{Recorder, Transcript};

fn text(word: &str) -> Quoted {
    Quoted::Text(Bytes::copy_from_slice(word.as_bytes()))
}

fn transcript_of(source: Option<&str>, values: Vec<Quoted>, reply: &[Quoted]) -> Transcript {
    let recorder = Recorder::start();
    let mut transcriber = Transcriber { secrets: vec!["hunter2".to_owned()], ..Default::default() };
    let sources = Vec::from_iter(source.map(|source| Bytes::from(source.to_owned())));
    transcriber.sent(&recorder, 0, &Quote { sources, values });
    reply.iter().for_each(|part| transcriber.replied(&recorder, 0, part));
    recorder.transcribe(std::mem::take)
}

#[test]
fn no_password_is_kept_wherever_it_stands() {
    let cases = [
        (Some("SELECT 'hunter2'"), vec![]),
        (Some("ALTER ROLE a PASSWORD\n 'swordfish'"), vec![]),
        (Some("SELECT dblink('postgres://u:sword/fish@localhost/db')"), vec![]),
        (Some("UPDATE users SET Password = $1"), vec!["swordfish"]),
        (None, vec!["SET", "k", "x hunter2 y"]),
        (None, vec!["SET", "k", "redis://:swordfish@localhost"]),
        (None, vec!["SET", "k", r#"{"password":"swordfish"}"#]),
        (None, vec!["HSET", "k", "password", "swordfish"]),
    ];
    for (source, values) in cases {
        let echo = [Quoted::Message("ERROR: swordfish, hunter2".to_owned())];
        let kept = transcript_of(source, values.iter().map(|it| text(it)).collect(), &echo);
        let kept = format!("{kept:?}");
        assert!(
            kept.contains("***") && !kept.contains("fish") && !kept.contains("hunter"),
            "{kept}"
        );
    }
}

#[test]
fn values_are_short_and_binary_ones_are_readable() {
    let binary = |bytes: &[u8]| Quoted::Untyped(Bytes::copy_from_slice(bytes));
    let values = vec![
        text(&format!("idem:{}", "0123456789abcdef".repeat(4))),
        binary(&[0xfe; 32]),
        binary(&503_i16.to_be_bytes()),
        binary(&60_000_f64.to_be_bytes()),
        binary(b"\x01[]"),
        text(""),
    ];
    let reply =
        [Quoted::List(vec![binary(&[1]), Quoted::Null]), Quoted::Message("SELECT 1".into())];
    let kept = &transcript_of(None, values, &reply).statements[&0];
    assert_eq!(kept.values, r"idem:01234567… \xfefefefe… 503 60000 [] ''");
    assert_eq!(kept.reply, "[true, NULL] SELECT 1");
}

#[test]
fn a_huge_statement_and_reply_are_cut() {
    let huge = "é".repeat(100_000);
    let many = || Vec::from_iter((0..100).map(|_| text(&huge)));
    let kept = transcript_of(Some(&huge), many(), &[Quoted::List(many()), Quoted::List(many())]);
    let statement = &kept.statements[&0];
    let sizes = [&kept.sources[0], &statement.values, &statement.reply].map(String::len);
    assert!(sizes[0] < 4_100 && (300..400).contains(&sizes[1]) && sizes[2] < 400, "{sizes:?}");
}

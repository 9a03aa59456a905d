//! The codecs give the same frames however the bytes arrive, and no input makes them panic.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use idemlab::wire::postgres::{
    Backend, BackendFrame, Frontend, FrontendSplitter, MAX_STARTUP, Report,
};
use idemlab::wire::resp::{MAX_LINE, Protocol, Splitter, Value};
use idemlab::wire::{MAX_DEPTH, MAX_FRAME, WireError};
use libtest_mimic::Trial;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::postgres::client::{Flight, bytea, text};
use crate::trial::plain;

pub fn trials() -> Vec<Trial> {
    vec![
        plain("wire::resp_values_survive_any_split", resp_round_trip),
        plain("wire::backend_messages_survive_any_split", backend_round_trip),
        plain("wire::a_real_clients_messages_survive_any_split", frontend_messages),
        plain("wire::damaged_input_splits_alike_in_any_pieces", damaged_input),
        plain("wire::inline_commands_attributes_and_old_nulls_are_read", resp_oddities),
        plain("wire::input_past_a_limit_is_refused_at_its_header", limits),
    ]
}

fn check<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// The frames of `input` when it arrives `piece` bytes at a time, and the error that ended them.
fn split_all<Frame>(
    input: &[u8],
    piece: usize,
    mut split: impl FnMut(&mut BytesMut) -> Result<Option<Frame>, WireError>,
) -> (Vec<Frame>, Option<WireError>) {
    let (mut frames, mut buffer) = (Vec::new(), BytesMut::new());
    for bytes in input.chunks(piece) {
        buffer.extend_from_slice(bytes);
        while let Some(outcome) = split(&mut buffer).transpose() {
            match outcome {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error)),
            }
        }
    }
    (frames, None)
}

fn resp_value() -> impl Strategy<Value = Value> {
    let line = || "[ -~]{0,12}".prop_map(Bytes::from);
    let scalar = prop_oneof![
        Just(Value::Null),
        line().prop_map(Value::Simple),
        line().prop_map(Value::Error),
        any::<i64>().prop_map(Value::Integer),
        any::<bool>().prop_map(Value::Boolean),
        any::<f64>().prop_map(|number| Value::Double(number.to_string().into())),
        any::<i128>().prop_map(|number| Value::BigNumber(number.to_string().into())),
        "txt:.{0,8}".prop_map(|text| Value::Verbatim(text.into())),
        "[\r\n$*0-9]{0,12}".prop_map(Value::bulk),
        vec(any::<u8>(), 0..20).prop_map(Value::bulk),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::Array),
            vec(inner.clone(), 0..4).prop_map(Value::Set),
            vec(inner.clone(), 0..4).prop_map(Value::Push),
            vec((inner.clone(), inner), 0..3).prop_map(Value::Map),
        ]
    })
}

fn resp_round_trip() {
    check((vec(resp_value(), 1..4), 1..40_usize), |(values, piece)| {
        for protocol in [Protocol::Resp2, Protocol::Resp3] {
            let sent: Vec<Bytes> = values.iter().map(|value| value.to_bytes(protocol)).collect();
            let mut splitter = Splitter::replies();
            let (frames, error) = split_all(&sent.concat(), piece, |buffer| splitter.split(buffer));
            assert_eq!(error, None);
            assert!(frames.iter().map(|frame| frame.raw()).eq(&sent));
            let read: Vec<Value> = frames.iter().map(|frame| frame.value().unwrap()).collect();
            match protocol {
                Protocol::Resp3 => assert_eq!(read, values),
                Protocol::Resp2 => {
                    assert!(read.iter().map(|value| value.to_bytes(protocol)).eq(sent))
                }
            }
        }
    });
}

fn backend_messages<'a>(text: &'a str, bytes: &'a [u8]) -> Vec<Backend<'a>> {
    vec![
        Backend::ParameterStatus(text, text),
        Backend::ParameterDescription(vec![17, 25]),
        Backend::DataRow(vec![Some(bytes), None, Some(b"")]),
        Backend::Notification { process_id: 7, channel: text, payload: text },
        Backend::Error(Report::error("40001", text)),
        Backend::CommandComplete(text),
        Backend::Other(b'd', bytes),
    ]
}

fn backend_round_trip() {
    check(("[^\0]{0,12}", vec(any::<u8>(), 0..20), 1..40_usize), |(text, bytes, piece)| {
        let messages = backend_messages(&text, &bytes);
        let sent: Vec<Bytes> = messages.iter().map(Backend::to_bytes).collect();
        let (frames, error) = split_all(&sent.concat(), piece, BackendFrame::split);
        assert_eq!(error, None);
        assert!(frames.iter().map(BackendFrame::raw).eq(&sent));
        assert!(frames.iter().map(|frame| frame.message().unwrap()).eq(messages));
    });
}

/// A client that asks for TLS, opens a session, and uses both protocols.
fn frontend_stream(sql: &str, bytes: &[u8]) -> Vec<u8> {
    let mut tls = BytesMut::new();
    postgres_protocol::message::frontend::ssl_request(&mut tls);
    let extended = Flight::unnamed(sql, &[bytea(bytes), text(sql)]);
    [tls, Flight::startup().0, Flight::query(sql).0, extended.0].concat()
}

fn frontend_messages() {
    check(("[^\0]{0,12}", vec(any::<u8>(), 0..20), 1..40_usize), |(sql, bytes, piece)| {
        let (stream, mut splitter) = (frontend_stream(&sql, &bytes), FrontendSplitter::default());
        let (frames, error) = split_all(&stream, piece, |buffer| splitter.split(buffer));
        assert_eq!(error, None);
        assert!(frames.iter().flat_map(|frame| frame.raw()).eq(&stream));
        let read: Vec<_> = frames.iter().map(|frame| frame.message().unwrap()).collect();
        let expected = [
            Frontend::SslRequest,
            Frontend::Startup(vec![("user", "postgres")]),
            Frontend::Query(&sql),
            Frontend::Parse { name: "", sql: &sql, parameter_types: vec![17, 25] },
        ];
        assert_eq!(read[..4], expected);
        let Frontend::Bind(bind) = &read[5] else { panic!("{read:?}") };
        assert_eq!(bind.parameters, [Some(&bytes[..]), Some(sql.as_bytes())]);
        assert_eq!(read[7..], [Frontend::Execute { portal: "", max_rows: 0 }, Frontend::Sync]);
    });
}

/// What each of the four splitters makes of `input`, with every frame read.
fn readings(input: &[u8], piece: usize) -> String {
    fn read<Frame>(
        input: &[u8],
        piece: usize,
        split: impl FnMut(&mut BytesMut) -> Result<Option<Frame>, WireError>,
        show: impl Fn(&Frame) -> String,
    ) -> impl Debug {
        let (frames, error) = split_all(input, piece, split);
        (frames.iter().map(show).collect::<Vec<_>>(), error)
    }
    let (mut commands, mut replies) = (Splitter::commands(), Splitter::replies());
    let mut frontend = FrontendSplitter::default();
    let all = (
        read(
            input,
            piece,
            |bytes| commands.split(bytes),
            |frame| format!("{:?}", frame.arguments()),
        ),
        read(input, piece, |bytes| replies.split(bytes), |frame| format!("{:?}", frame.value())),
        read(input, piece, |bytes| frontend.split(bytes), |frame| format!("{:?}", frame.message())),
        read(input, piece, BackendFrame::split, |frame| format!("{:?}", frame.message())),
    );
    format!("{all:?}")
}

fn damaged_input() {
    let backend = backend_messages("text", b"bytes").iter().flat_map(Backend::to_bytes).collect();
    let sound = prop_oneof![
        resp_value().prop_map(|value| value.to_bytes(Protocol::Resp3).to_vec()),
        Just(frontend_stream("SELECT 1", b"bytes")),
        Just(backend),
        vec(any::<u8>(), 1..40),
    ];
    let byte =
        prop_oneof![any::<u8>(), 0..9_u8, proptest::sample::select(&b"\r\n-9*$|%\"\xff"[..])];
    check((sound, vec((any::<Index>(), byte), 1..4), 1..9_usize), |(mut input, damage, piece)| {
        for (place, byte) in damage {
            *place.get_mut(&mut input) = byte;
        }
        assert_eq!(readings(&input, piece), readings(&input, input.len()));
    });
}

fn resp_oddities() {
    let command =
        |line: &str| Splitter::commands().split(&mut line.into()).unwrap().unwrap().arguments();
    assert_eq!(command("SET  k \"a b\" ''\r\n").unwrap(), ["SET", "k", "a b", ""]);
    assert_eq!(command("PING\n").unwrap(), ["PING"]);
    assert!(command("\r\n").unwrap().is_empty());
    assert!(command("GET \"k\r\n").is_err() && command("*1\r\n:1\r\n").is_err());

    let reply = |text: &str| Splitter::replies().split(&mut text.into()).unwrap().unwrap().value();
    assert_eq!(reply("|1\r\n+ttl\r\n:9\r\n:7\r\n"), Ok(Value::Integer(7)));
    assert_eq!(reply("*-1\r\n"), Ok(Value::Null));
    assert_eq!(reply("!5\r\nERR x\r\n"), Ok(Value::error("ERR x")));
    assert_eq!(Value::error("ERR a\r\n+OK").to_bytes(Protocol::Resp2), "-ERR a  +OK\r\n");
}

fn limits() {
    let too_long = |limit| Some(WireError::TooLong { limit });
    let resp = |text: String| Splitter::commands().split(&mut text.as_str().into()).err();
    assert_eq!(resp(format!("*1\r\n${}\r\n", MAX_FRAME + 1)), too_long(MAX_FRAME));
    assert_eq!(resp("x".repeat(MAX_LINE - 1)), None);
    assert_eq!(resp("x".repeat(MAX_LINE)), too_long(MAX_LINE));
    assert_eq!(resp("*1\r\n".repeat(MAX_DEPTH)), None);
    assert_eq!(resp("*1\r\n".repeat(MAX_DEPTH + 1)), Some(WireError::TooDeep));

    let backend = |bytes: &[u8]| BackendFrame::split(&mut bytes.into()).err();
    assert_eq!(backend(b"D\xff\xff\xff\xff"), too_long(MAX_FRAME));
    assert!(matches!(backend(b"D\0\0\0\x03"), Some(WireError::Malformed(_))));
    let not_postgres = FrontendSplitter::default().split(&mut "GET / HTTP/1.1".into());
    assert_eq!(not_postgres.err(), too_long(MAX_STARTUP));
}

//! The proxy between a scripted server and a scripted database. The built-in scenarios put every
//! fault on the reference's traffic; these cover what only other clients send.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::task::{LocalSet, spawn_local};

use super::*;
use crate::history::Fate;
use crate::terms::Notifier;
use crate::wire::postgres::{Backend, Report, TransactionStatus};

const IDENTITY: [u8; 32] = [0xab; 32];

struct Bench {
    layer: FaultLayer,
    server: End,
    database: End,
}

struct End(DuplexStream);

impl End {
    async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
    }

    /// All that has arrived once the proxy is idle, which is when paused time moves.
    async fn got(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ =
            tokio::time::timeout(Duration::from_millis(1), self.0.read_to_end(&mut bytes)).await;
        bytes
    }

    async fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.got().await).into_owned()
    }
}

fn on(database: Database, test: impl AsyncFnOnce(Bench)) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, async {
        let layer = FaultLayer::new(
            Recorder::start(),
            Pair { store: database, notifier: Notifier::Valkey },
        );
        layer.search_for_keys();
        layer.introduce(7, IDENTITY, "order-1");
        let ((server, from_server), (to_database, far)) = (duplex(1 << 16), duplex(1 << 16));
        let proxy = layer.clone();
        spawn_local(async move {
            proxy.relay(1, database, from_server, async { Ok(to_database) }).await
        });
        test(Bench { layer, server: End(server), database: End(far) }).await;
    });
}

impl Bench {
    fn arm(&self, kind: FaultKind) -> FaultId {
        self.layer.arm(Fault::new(kind), Some(7))
    }

    /// Sends `request`, lets the database give `reply`, and returns what the server gets.
    async fn exchange(&mut self, request: impl AsRef<[u8]>, reply: impl AsRef<[u8]>) -> String {
        self.server.send(request).await;
        assert!(!self.database.got().await.is_empty());
        self.database.send(reply).await;
        self.server.text().await
    }

    fn events<T>(&self, pick: impl Fn(&What) -> Option<T>) -> Vec<T> {
        self.layer
            .recorder
            .read(|events| events.iter().filter_map(|event| pick(&event.what)).collect())
    }

    fn fates(&self) -> Vec<Fate> {
        self.events(|what| if let What::CallEnded { fate, .. } = what { Some(*fate) } else { None })
    }

    fn calls(&self) -> Vec<Option<RequestId>> {
        self.events(
            |what| if let What::CallSent { about, .. } = what { Some(*about) } else { None },
        )
    }
}

fn frame(tag: u8, body: &str) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

fn query(sql: &str) -> Vec<u8> {
    frame(b'Q', &format!("{sql}\0"))
}

fn done(tag: &str, status: TransactionStatus) -> Vec<u8> {
    [Backend::CommandComplete(tag).to_bytes(), Backend::ReadyForQuery(status).to_bytes()].concat()
}

async fn start_postgres(bench: &mut Bench) {
    bench
        .exchange(
            b"\0\0\0\x09\0\x03\0\0\0",
            Backend::ReadyForQuery(TransactionStatus::Idle).to_bytes(),
        )
        .await;
}

#[test]
fn a_request_for_tls_is_declined_and_never_forwarded() {
    on(Database::Postgres, async |mut bench| {
        bench.server.send(b"\0\0\0\x08\x04\xd2\x16\x2f").await;
        assert_eq!(
            (bench.server.text().await, bench.database.text().await),
            ("N".into(), String::new())
        );
    });
}

#[test]
fn a_commit_is_about_its_transactions_key_and_a_notify_inside_is_no_call_of_its_own() {
    on(Database::Postgres, async |mut bench| {
        start_postgres(&mut bench).await;
        bench.exchange(query("SELECT 1"), done("SELECT 1", TransactionStatus::Idle)).await;
        bench.exchange(query("BEGIN"), done("BEGIN", TransactionStatus::Open)).await;
        bench
            .exchange(
                query("DELETE FROM t WHERE k = 'order-1'"),
                done("DELETE 1", TransactionStatus::Open),
            )
            .await;
        bench.exchange(query("NOTIFY mine"), done("NOTIFY", TransactionStatus::Open)).await;
        bench.exchange(query("COMMIT"), done("COMMIT", TransactionStatus::Idle)).await;
        assert_eq!(bench.calls(), [None, Some(7), Some(7)]);
    });
}

#[test]
fn a_refused_statement_is_still_prepared_and_fails_in_the_database_itself() {
    on(Database::Postgres, async |mut bench| {
        start_postgres(&mut bench).await;
        bench.arm(FaultKind::SerializationFailure);
        let parse = frame(b'P', "s1\0INSERT INTO t VALUES (1)\0\0\0");
        let rest = [frame(b'B', "\0s1\0\0\0\0\0\0\0"), frame(b'E', "\0\0\0\0\0"), frame(b'S', "")];
        bench.server.send([parse.clone(), rest.concat()].concat()).await;
        assert_eq!(
            bench.database.got().await,
            [parse, frame(b'B', "\0never prepared\0\0\0\0\0\0\0"), rest[1..].concat()].concat()
        );

        let failure = [
            Backend::ParseComplete,
            Backend::Error(Report::error("26000", "no such statement")),
            Backend::ReadyForQuery(TransactionStatus::Idle),
        ];
        bench.database.send(failure.map(|message| message.to_bytes()).concat()).await;
        let got = bench.server.text().await;
        assert!(got.contains("40001") && !got.contains("26000"), "{got:?}");
        assert_eq!(bench.fates(), [Fate::Refused]);
    });
}

#[test]
fn a_forged_notification_comes_on_the_subjects_own_channel() {
    on(Database::Postgres, async |mut bench| {
        start_postgres(&mut bench).await;
        bench
            .exchange(
                query("listen \"Their \"\"own\"\"\";"),
                done("LISTEN", TransactionStatus::Idle),
            )
            .await;
        bench.arm(FaultKind::ForgeEarly);
        let expected = Backend::Notification {
            process_id: 1,
            channel: "Their \"own\"",
            payload: &hex::encode(IDENTITY),
        };
        assert_eq!(bench.server.got().await, expected.to_bytes());
    });
}

#[test]
fn on_one_resp3_connection_a_notification_is_dropped_and_a_reply_is_not() {
    on(Database::Valkey, async |mut bench| {
        bench.exchange("PSUBSCRIBE k*\r\n", ">3\r\n$10\r\npsubscribe\r\n$2\r\nk*\r\n:1\r\n").await;
        bench.arm(FaultKind::DropNotifications);
        let push = ">4\r\n$8\r\npmessage\r\n$2\r\nk*\r\n$2\r\nk1\r\n$4\r\ndone\r\n";
        assert_eq!(
            bench.exchange("GET order-1\r\n", format!("{push}$1\r\nx\r\n")).await,
            "$1\r\nx\r\n"
        );
        assert_eq!((bench.calls(), bench.fates()), (vec![Some(7)], vec![Fate::Replied]));
    });
}

#[test]
fn a_refusal_keeps_its_place_in_a_pipeline() {
    on(Database::Valkey, async |mut bench| {
        bench.arm(FaultKind::RefuseWrites);
        let got = bench
            .exchange("GET a\r\nSET a 1\r\nGET a\r\n", ":1\r\n-ERR unknown command\r\n:2\r\n")
            .await;
        assert!(got.starts_with(":1\r\n-READONLY") && got.ends_with(":2\r\n"), "{got:?}");
        assert_eq!(bench.fates(), [Fate::Replied, Fate::Refused, Fate::Replied]);
    });
}

#[test]
fn a_hung_announcement_holds_the_store_calls_behind_it() {
    on(Database::Valkey, async |mut bench| {
        let fault = bench.arm(FaultKind::HangPublish);
        bench.server.send("PUBLISH c order-1\r\nGET order-1\r\n").await;
        assert_eq!((bench.database.text().await, bench.calls()), (String::new(), vec![Some(7)]));
        bench.layer.heal(fault);
        assert_eq!(bench.database.text().await, "PUBLISH c order-1\r\nGET order-1\r\n");
    });
}

#[test]
fn a_held_call_reaches_the_database_after_its_server_has_gone() {
    on(Database::Valkey, async |mut bench| {
        let fault = bench.arm(FaultKind::HoldCalls);
        bench.server.send("DEL order-1\r\n").await;
        bench.server.0.shutdown().await.unwrap();
        assert_eq!((bench.database.text().await, bench.fates()), (String::new(), vec![]));
        bench.layer.heal(fault);
        assert_eq!(bench.database.text().await, "DEL order-1\r\n");
        bench.database.send(":1\r\n").await;
        let ended = |event: &crate::history::Event| {
            matches!(event.what, What::CallEnded { .. }).then_some(())
        };
        bench.layer.recorder.find(ended).await;
        assert_eq!(bench.fates(), [Fate::ReplyLost]);
    });
}

#[test]
fn a_healed_hold_ends_though_another_keeps_its_call_queued() {
    on(Database::Valkey, async |mut bench| {
        bench.layer.arm(Fault { times: Some(1), ..Fault::new(FaultKind::HoldCalls) }, None);
        bench.server.send("DEL a\r\n").await;
        assert_eq!(bench.database.text().await, "");
        let second = bench.arm(FaultKind::HoldCalls);
        bench.server.send("DEL b\r\n").await;
        assert_eq!(bench.database.text().await, "");
        bench.layer.heal(second);
        assert_eq!(bench.database.text().await, "");
        let ended = bench.layer.recorder.find(|event| match event.what {
            What::FaultEnded { fault } => Some(fault),
            _ => None,
        });
        assert_eq!(tokio::time::timeout(Duration::from_secs(1), ended).await, Ok(second));
    });
}

#[test]
fn nth_and_times_pick_the_messages_that_a_fault_acts_on() {
    on(Database::Valkey, async |mut bench| {
        bench.layer.arm(
            Fault { nth: Some(2), times: Some(2), ..Fault::new(FaultKind::RefuseWrites) },
            None,
        );
        bench.exchange("DEL a\r\n".repeat(4), ":1\r\n-ERR\r\n-ERR\r\n:1\r\n").await;
        assert_eq!(bench.fates(), [Fate::Replied, Fate::Refused, Fate::Refused, Fate::Replied]);
    });
}

#[test]
fn a_fault_at_a_message_begins_just_before_it() {
    on(Database::Valkey, async |mut bench| {
        bench
            .layer
            .arm(Fault { at_message: Some(4), ..Fault::new(FaultKind::CutAfterWrite) }, None);
        assert_eq!(bench.exchange("DEL a\r\n", ":1\r\n").await, ":1\r\n");
        assert_eq!(bench.exchange("DEL b\r\n", ":1\r\n").await, "");
        assert_eq!(bench.fates(), [Fate::Replied, Fate::ReplyLost]);
    });
}

#[test]
fn using_a_connection_that_the_database_closed_is_recorded_once_and_a_goodbye_is_not() {
    let commands = [query("SELECT 1"), frame(b'X', ""), "GET a\r\n".into(), "QUIT\r\n".into()];
    let databases = [Database::Postgres, Database::Postgres, Database::Valkey, Database::Valkey];
    for ((database, command), uses) in databases.into_iter().zip(commands).zip([1, 0, 1, 0]) {
        on(database, async |mut bench| {
            if database == Database::Postgres {
                start_postgres(&mut bench).await;
            }
            bench.database.0.shutdown().await.unwrap();
            assert_eq!(bench.server.0.read(&mut [0]).await.unwrap(), 0);
            bench.server.send(command.repeat(2)).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let used = What::StaleConnectionUsed { server: 1, database };
            assert_eq!(bench.events(|what| (*what == used).then_some(())).len(), uses);
            assert_eq!(bench.calls(), []);
        });
    }
}

#[test]
fn each_key_of_a_batch_is_a_call_and_all_share_its_fate() {
    let [one, other] = [IDENTITY, [0xcd; 32]].map(hex::encode);
    let requests = [
        (
            Database::Postgres,
            query(&format!("DELETE FROM t WHERE k IN ('\\x{one}', '\\x{other}', '\\x{one}')")),
        ),
        (Database::Valkey, format!("DEL p:{one} p:{other} p:{one}\r\n").into_bytes()),
    ];
    for (database, request) in requests {
        on(database, async |mut bench| {
            bench.layer.introduce(8, [0xcd; 32], "order-2");
            let mut reply = b":2\r\n".to_vec();
            if database == Database::Postgres {
                start_postgres(&mut bench).await;
                reply = done("DELETE 2", TransactionStatus::Idle);
            }
            bench.arm(FaultKind::CutAfterWrite);
            bench.exchange(request, reply).await;
            assert_eq!(
                (bench.calls(), bench.fates()),
                (vec![Some(7), Some(8)], vec![Fate::ReplyLost; 2])
            );
        });
    }
}

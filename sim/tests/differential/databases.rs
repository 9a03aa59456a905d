//! The real servers start, restart and fail as promised, and nothing of them is left behind.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use idemlab::live::databases::{Database, Kind, Options};
use libtest_mimic::Trial;
use redis::AsyncCommands;

use crate::trial::{block_on, needing, plain};

/// Makes this program launch a server and wait to be killed.
const OWNER_VARIABLE: &str = "IDEMLAB_TEST_OWNER_OF";

pub fn trials() -> Vec<Trial> {
    let tests: [(_, fn(_)); _] = [
        ("data_survives_restarts_until_it_is_lost", restarts),
        ("a_panic_leaves_nothing", panicking_owner),
        ("a_killed_owner_leaves_nothing", killed_owner),
        ("a_bad_setting_is_named", bad_setting),
    ];
    let mut trials = vec![
        plain("databases::a_wrong_path_is_named", wrong_path),
        needing(Kind::Valkey, "databases::a_kept_folder_stays", kept_folder),
    ];
    for kind in [Kind::Postgres, Kind::Valkey] {
        trials.extend(tests.map(|(name, test)| {
            let name = format!("databases::{kind}::{name}").to_lowercase();
            needing(kind, &name, move || test(kind))
        }));
    }
    trials
}

/// Plays the owner for [`killed_owner`], if this process was started for that.
pub fn play_owner_if_asked() {
    let kind = match std::env::var(OWNER_VARIABLE).as_deref() {
        Ok("Postgres") => Kind::Postgres,
        Ok("Valkey") => Kind::Valkey,
        _ => return,
    };
    let database = Options::new(kind).launch().unwrap();
    println!("{}\n{}", database.address(), database.folder().display());
    std::io::stdin().lines().next();
    std::process::exit(1);
}

/// Adds one to a counter, over the Unix socket.
async fn count(database: &Database) -> i64 {
    if database.kind() == Kind::Valkey {
        let url = format!("redis+unix://{}", database.socket().display());
        let client = redis::Client::open(url).unwrap();
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&patient);
        return connection.await.unwrap().incr("visits", 1).await.unwrap();
    }
    let mut config = tokio_postgres::Config::new();
    config.user("postgres").host_path(database.folder()).port(database.port());
    let (client, connection) = config.connect(tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let visit = "CREATE TABLE IF NOT EXISTS visits (); INSERT INTO visits DEFAULT VALUES";
    client.batch_execute(visit).await.unwrap();
    let visits = client.query_one("SELECT count(*) FROM visits", &[]).await;
    visits.unwrap().get(0)
}

fn restarts(kind: Kind) {
    block_on(async {
        let database = Options::new(kind).launch_async().await.unwrap();
        assert_eq!(count(&database).await, 1);

        database.stop_async().await.unwrap();
        assert_eq!(database.process_id(), None);
        database.start_async().await.unwrap();
        assert_eq!(count(&database).await, 2);
        TcpStream::connect(database.address()).unwrap();

        database.crash().unwrap();
        database.start().unwrap();
        assert_eq!(count(&database).await, 3);

        database.lose_data_async().await.unwrap();
        database.start().unwrap();
        assert_eq!(count(&database).await, 1);
    });
}

fn is_running(process_id: u32) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(process_id as i32), None).is_ok()
}

fn panicking_owner(kind: Kind) {
    let database = Options::new(kind).launch().unwrap();
    let (folder, process_id) = (database.folder().to_owned(), database.process_id().unwrap());
    assert!(folder.exists() && is_running(process_id));
    let owner = std::thread::spawn(move || {
        let _held = database;
        std::panic::resume_unwind(Box::new("a panic that prints nothing"));
    });
    assert!(owner.join().is_err());
    assert!(!folder.exists() && !is_running(process_id));
}

fn killed_owner(kind: Kind) {
    let mut owner = Command::new(std::env::current_exe().unwrap())
        .env(OWNER_VARIABLE, kind.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    let address = lines.next().unwrap().unwrap();
    let folder = PathBuf::from(lines.next().unwrap().unwrap());
    let connection = TcpStream::connect(&address).unwrap();
    assert!(folder.exists());

    owner.kill().unwrap();
    owner.wait().unwrap();

    let deadline = Instant::now() + Duration::from_secs(60);
    while folder.exists() {
        assert!(Instant::now() < deadline, "the folder is still there");
        std::thread::sleep(Duration::from_millis(20));
    }
    connection.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    let closed = std::io::copy(&mut &connection, &mut std::io::sink());
    let still_open = closed.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock);
    assert!(!still_open, "the server is still there");
}

fn bad_setting(kind: Kind) {
    let error = Options::new(kind).setting("no_such_setting", 1).launch();
    let error = error.unwrap_err().to_string();
    assert!(error.contains("did not start") && error.contains("no_such_setting"), "{error}");
}

fn wrong_path() {
    for (kind, program) in [(Kind::Postgres, "initdb"), (Kind::Valkey, "valkey-server")] {
        let error = kind.locate(Some(Path::new("/no/such/place")));
        let error = error.unwrap_err().to_string();
        assert!(error.contains("/no/such/place") && error.contains(program), "{error}");
    }
}

fn kept_folder() {
    let options = Options::new(Kind::Valkey).file("note", "kept");
    let database = options.keep_folder(true).launch().unwrap();
    let (folder, process_id) = (database.folder().to_owned(), database.process_id().unwrap());
    let note = database.data_folder().join("note");
    drop(database);
    assert!(!is_running(process_id));
    assert_eq!(std::fs::read_to_string(note).unwrap(), "kept");
    std::fs::remove_dir_all(folder).unwrap();
}

//! `idemlab init`. The starters are the example subjects, which `sim/starters` links to.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{Error, print, shell_words};

macro_rules! files {
    ($folder:literal: $($name:literal),+ $(; $more:expr)?) => {
        &[$(($name, include_str!(concat!("../../starters/", $folder, "/", $name)))),+ $(, $more)?]
    };
}

/// Write a profile and a working server, to put your own library in
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  idemlab init\n  idemlab init python my-subject")]
pub struct Args {
    #[arg(value_enum, default_value_t = Kind::Node)]
    starter: Kind,
    /// Where to write; no file that is there is overwritten
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Node,
    Python,
    Go,
    Rust,
    /// For a service that is already running
    Service,
}

struct Starter {
    /// Names and contents.
    files: &'static [(&'static str, &'static str)],
    /// The commands that lead to a first verdict.
    commands: &'static [&'static str],
    then: &'static str,
}

const CONFORM: &str = "idemlab conform --profile idemlab.toml --store valkey --notifier valkey";

const NODE: Starter = Starter {
    files: files!("node": "idemlab.toml", "package.json", "server.mjs", "idempotency.mjs", "protocol.mjs", "connection.mjs", "stores.mjs", "notifiers.mjs"),
    commands: &["npm install", CONFORM],
    then: "put your library where server.mjs says YOUR LIBRARY, and its choices in idemlab.toml",
};

const PYTHON: Starter = Starter {
    files: files!("python": "idemlab.toml", "requirements.txt", "server.py", "idempotency.py", "protocol.py", "on_postgres.py", "on_valkey.py"),
    commands: &["python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", CONFORM],
    then: "put your library where server.py says YOUR LIBRARY, and its choices in idemlab.toml",
};

const GO: Starter = Starter {
    files: files!("go": "idemlab.toml", "go.mod", "main.go", "idempotency.go", "protocol.go", "connections.go", "stores.go", "notifiers.go"),
    commands: &[
        "go mod tidy && go build -o subject .",
        "# or offline, with Debian's golang-github-jackc-pgx-v4-dev and golang-github-gomodule-redigo-dev:",
        "#   GO111MODULE=off GOPATH=/usr/share/gocode go build -o subject .",
        CONFORM,
    ],
    then: "put your library where main.go says YOUR LIBRARY, and its choices in idemlab.toml",
};

/// The link has another name, since `cargo package` leaves out a folder that holds a `Cargo.toml`.
/// The empty table lets the starter build inside somebody's workspace.
const MANIFEST: &str =
    concat!(include_str!("../../starters/rust/manifest.toml"), "\n[workspace]\n");

const RUST: Starter = Starter {
    files: files!("rust": "idemlab.toml", "rustfmt.toml", "src/main.rs", "src/idempotency.rs", "src/protocol.rs", "src/connections.rs", "src/stores.rs", "src/notifiers.rs"; ("Cargo.toml", MANIFEST)),
    commands: &["cargo build", CONFORM],
    then: "put your library where src/main.rs says YOUR LIBRARY, and its choices in idemlab.toml",
};

const SERVICE: Starter = Starter {
    files: files!("service": "idemlab.toml", "demo.py"),
    commands: &[
        "python3 demo.py    # in another terminal",
        "idemlab service --profile idemlab.toml --dry-run",
        "idemlab service --profile idemlab.toml",
    ],
    then: "put your own service's URL, sample request and headers in idemlab.toml",
};

pub fn run(Args { starter, folder }: Args) -> Result<ExitCode, Error> {
    let Starter { files, commands, then } = match starter {
        Kind::Node => NODE,
        Kind::Python => PYTHON,
        Kind::Go => GO,
        Kind::Rust => RUST,
        Kind::Service => SERVICE,
    };
    if let Some(taken) =
        files.iter().map(|(name, _)| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
    {
        let advice =
            "nothing was written. Name an empty folder, as in `idemlab init node my-subject`";
        return Err(format!("{} is already there, so {advice}", taken.display()).into());
    }
    let write = |(name, content): &(&str, &str)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&folder))?;
        fs::write(&path, content)
    };
    files
        .iter()
        .try_for_each(write)
        .map_err(|error| format!("could not write in {}: {error}", folder.display()))?;

    let enter = match folder.as_os_str() == "." {
        true => String::new(),
        false => format!("  {}\n", shell_words(["cd", &folder.to_string_lossy()])),
    };
    let commands = commands.join("\n  ");
    print(format!(
        "Wrote a profile and a working server. For a first verdict:\n\n{enter}  {commands}\n\nThen {then}.\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

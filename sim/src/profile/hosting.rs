//! How a subject's servers are run: in a container or under a supervisor, and how often anew.

use std::net::{IpAddr, Ipv4Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The variable that holds a name for one process, which no other process has.
pub const INSTANCE: &str = "IK_INSTANCE";
/// The variable that holds a port that was free on the harness's machine as the process started.
pub const PORT: &str = "IK_PORT";

/// Commands that take the place of signals, for a server that leaves its process group. Each is a
/// program and its arguments, and runs with the server's variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ControlCommands {
    /// Ends the server with no warning, also while it is paused.
    pub kill: Option<Vec<String>>,
    /// Asks the server to shut down, as SIGTERM does.
    pub terminate: Option<Vec<String>>,
    /// Freezes the server.
    pub pause: Option<Vec<String>>,
    /// Lets a frozen server go on.
    pub resume: Option<Vec<String>>,
}

/// The addresses by which the harness and a server reach each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Network {
    /// The IP address on which the harness listens for the server.
    pub harness_listens_on: IpAddr,
    /// The host in the URLs that the server is given. `harness_listens_on` if left out.
    pub harness_host: Option<String>,
    /// The host at which the harness reaches the server. With `:port`, that port takes the place of
    /// the one that the server prints.
    pub server_address: String,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            harness_listens_on: Ipv4Addr::LOCALHOST.into(),
            harness_host: None,
            server_address: Ipv4Addr::LOCALHOST.to_string(),
        }
    }
}

/// What the harness may do to spend less time on starting servers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FleetChoices {
    /// Whether the copies of a fleet may start at the same time.
    pub start_together: bool,
    /// Whether a fleet may play more than one scenario.
    pub reuse: bool,
}

impl Default for FleetChoices {
    fn default() -> Self {
        Self { start_together: true, reuse: true }
    }
}

/// What tells one process of a server from all others.
#[derive(Clone, Debug)]
pub struct Instance {
    /// The value of [`INSTANCE`].
    pub name: String,
    /// The value of [`PORT`].
    pub port: u16,
}

impl Instance {
    /// Its variables.
    pub fn variables(&self) -> [(&'static str, String); 2] {
        [(INSTANCE, self.name.clone()), (PORT, self.port.to_string())]
    }

    /// `text`, with each variable's value in the place of `$(NAME)`.
    pub fn fill_in(&self, text: &str) -> String {
        let fill =
            |text: String, (name, value): &(_, String)| text.replace(&format!("$({name})"), value);
        self.variables().iter().fold(text.to_owned(), fill)
    }
}

impl ControlCommands {
    /// The commands that are given, each with its key.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let all = [
            ("kill", &self.kill),
            ("terminate", &self.terminate),
            ("pause", &self.pause),
            ("resume", &self.resume),
        ];
        all.into_iter().filter_map(|(key, command)| Some((key, command.as_deref()?)))
    }

    /// A key whose value cannot be meant, and why.
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let is_empty = |(_, command): &(_, &[String])| command.first().is_none_or(String::is_empty);
        match (self.given().find(is_empty), &self.pause, &self.resume) {
            (Some((key, _)), ..) => Some((key, "must name a program, and then its arguments")),
            (_, Some(_), None) => Some(("pause", "needs `resume` beside it")),
            (_, None, Some(_)) => Some(("resume", "needs `pause` beside it")),
            _ => None,
        }
    }
}

impl Network {
    /// The harness's host, as it is written in a URL.
    pub fn harness_in_urls(&self) -> String {
        bracketed(self.harness_host.clone().unwrap_or(self.harness_listens_on.to_string()))
    }

    /// The host and port of `instance`, which has said that it listens on `printed`.
    pub fn server_socket(&self, instance: &Instance, printed: u16) -> String {
        let address = bracketed(instance.fill_in(&self.server_address));
        let has_port = address.contains(':') && !address.ends_with(']');
        if has_port { address } else { format!("{address}:{printed}") }
    }

    /// A key whose value cannot be meant, and why.
    pub(super) fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let is_host = |host: &str| !host.contains('$') && url::Host::parse(host).is_ok();
        let socket = self.server_socket(&Instance { name: "name".to_owned(), port: 1 }, 1);
        let (host, port) = socket.rsplit_once(':').unwrap_or_default();
        if !is_host(host) || port.parse::<std::num::NonZeroU16>().is_err() {
            Some(("server_address", "must be a host or host:port, as in \"127.0.0.1:$(IK_PORT)\""))
        } else if !is_host(&self.harness_in_urls()) {
            Some(("harness_host", "must be a host with no port, as in \"host.docker.internal\""))
        } else if self.harness_listens_on.is_unspecified() && self.harness_host.is_none() {
            Some(("harness_listens_on", "names no one address, so it needs `harness_host` too"))
        } else {
            None
        }
    }
}

fn bracketed(host: String) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;

    #[test]
    fn a_server_is_reached_on_the_printed_port_unless_its_address_has_one() {
        let instance = Instance { name: "idemlab-7".to_owned(), port: 9000 };
        for (address, socket) in [
            ("127.0.0.1", "127.0.0.1:80"),
            ("::1", "[::1]:80"),
            ("[::1]:$(IK_PORT)", "[::1]:9000"),
            ("$(IK_INSTANCE).test", "idemlab-7.test:80"),
        ] {
            let network = Network { server_address: address.to_owned(), ..Network::default() };
            assert_eq!(
                (network.server_socket(&instance, 80), network.flaw()),
                (socket.into(), None)
            );
        }
    }

    #[test]
    fn what_cannot_be_meant_is_refused_by_its_key() {
        for (text, key) in [
            ("control.kill = []", "`kill` must name a program"),
            ("control.pause = ['freeze']", "`pause` needs `resume`"),
            ("network.server_address = 'http://localhost'", "`server_address` must"),
            ("network.server_address = 'localhost:$(PORT)'", "`server_address` must"),
            ("network.harness_host = 'gateway:80'", "`harness_host` must"),
            ("network.harness_listens_on = '0.0.0.0'", "needs `harness_host`"),
        ] {
            let refusal = Profile::new("mine", vec!["run".to_owned()]).amended(text).unwrap_err();
            assert!(refusal.to_string().contains(key), "{refusal}");
        }
    }
}

//! Where a database is, and who to log in as. Nothing here prints a password.

use url::Url;

use crate::live::LiveError;
use crate::terms::Database;

/// A database's URL, known to have a host, a port and no TLS.
#[derive(Clone)]
pub(in crate::live) struct Address(Url);

impl Address {
    pub fn parse(database: Database, text: &str) -> Result<Self, LiveError> {
        let (schemes, port) = match database {
            Database::Postgres => (["postgres", "postgresql"], 5432),
            Database::Valkey => (["redis", "valkey"], 6379),
            Database::External => unreachable!("an external store has no URL"),
        };
        let refuse = |problem: &str| {
            LiveError::Backing(format!(
                "--{database}-url {problem}; write it as {}://user:password@host:{port}, \
                 with any special character in the password percent-encoded",
                schemes[0]
            ))
        };
        let mut url =
            Url::parse(text.trim()).map_err(|error| refuse(&format!("is not a URL ({error})")))?;
        let is_plain = |(name, value): (_, _)| {
            name == "sslmode"
                && ["disable", "allow", "prefer"].contains(&std::borrow::Cow::as_ref(&value))
        };
        if !schemes.contains(&url.scheme()) {
            return Err(refuse("has another scheme (the harness reads the traffic, so no TLS)"));
        }
        if !url.query_pairs().all(is_plain) {
            return Err(refuse(
                "can have no parameters (the harness reads the traffic, so no TLS)",
            ));
        }
        if url.path().contains('@') || url.fragment().is_some() {
            return Err(refuse("has a `/` or `#` where none can be"));
        }
        url.set_query(None);
        let completed =
            url.set_port(url.port().or(Some(port))).and_then(|()| url.set_scheme(schemes[0]));
        completed.map_err(|()| refuse("has no host"))?;
        Ok(Self(url))
    }

    /// The URL, password included.
    pub fn url(&self) -> &str {
        self.0.as_str()
    }

    /// The host and port.
    pub fn socket(&self) -> String {
        format!("{}:{}", self.0.host_str().unwrap_or_default(), self.port())
    }

    /// The port alone.
    pub fn port(&self) -> u16 {
        self.0.port().unwrap_or_default()
    }

    /// The same server's database `name`.
    pub fn of_database(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(name);
        Self(url)
    }

    /// The URL that leads to it through a proxy.
    pub fn by_way_of(&self, host: &str, port: u16) -> String {
        let mut url = self.0.clone();
        url.set_host(Some(host)).expect("profiles are checked");
        url.set_port(Some(port)).expect("the URL has a host");
        url.into()
    }

    /// The password, as written and as meant.
    pub fn secrets(&self) -> Vec<String> {
        let spellings = |written: &str| {
            let meant = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
            vec![written.to_owned(), meant.into_owned()]
        };
        self.0.password().map(spellings).unwrap_or_default()
    }
}

/// A database's URL, fit to be shown.
pub fn without_password(url: &str) -> String {
    let Ok(mut url) = Url::parse(url.trim()) else { return "URL".to_owned() };
    if url.password().is_some() {
        let _ = url.set_password(Some("PASSWORD"));
    }
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_takes_the_place_of_the_host_and_the_login_stays() {
        let text = " postgresql://me:p%40ss@db.invalid/app?sslmode=disable\n";
        let address = Address::parse(Database::Postgres, text).unwrap();
        assert_eq!(address.socket(), "db.invalid:5432");
        assert_eq!(address.secrets(), ["p%40ss", "p@ss"]);
        let proxied = address.of_database("own").by_way_of("127.0.0.1", 7);
        assert_eq!(proxied, "postgres://me:p%40ss@127.0.0.1:7/own");
    }

    #[test]
    fn a_refusal_does_not_repeat_the_password() {
        let texts = [
            "me:hunter2@db.invalid",
            "rediss://:hunter2@db.invalid",
            "redis://db.invalid?password=hunter2",
            "redis://me:1/hunter2@db.invalid",
            "redis:///hunter2",
        ];
        for text in texts {
            let refusal = Address::parse(Database::Valkey, text).err().expect(text).to_string();
            assert!(
                refusal.starts_with("--valkey-url") && !refusal.contains("hunter2"),
                "{refusal}"
            );
        }
    }
}

//! One HTTP/1.1 request on a connection of its own, to one origin. It knows of no redirect or proxy.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use idemkeys::BoxError;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::profile::{Template, UNIQUE};

const MAX_RESPONSE_BYTES: usize = 8 << 20;
const USER_AGENT: &str = concat!("idemlab/", env!("CARGO_PKG_VERSION"));

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub(super) struct Client {
    origin: Url,
    tls: Option<TlsConnector>,
}

impl Client {
    /// For https it trusts the system's authorities, or those in `SSL_CERT_FILE`.
    pub fn new(origin: &Url) -> Self {
        let tls = (origin.scheme() == "https").then(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            #[allow(deprecated, reason = "ring is the only provider that the program links")]
            let config = ClientConfig::builder().with_root_certificates(roots);
            TlsConnector::from(Arc::new(config.with_no_client_auth()))
        });
        Self { origin: origin.clone(), tls }
    }

    pub async fn connect(&self) -> Result<Box<dyn Stream>, BoxError> {
        let host = self.origin.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.origin.port_or_known_default().unwrap_or_default();
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.connect(host.to_owned().try_into()?, socket).await?),
            None => Box::new(socket),
        })
    }

    /// Fills `template` in.
    pub fn request(
        &self,
        template: &Template,
        unique: &str,
    ) -> Result<Request<Full<Bytes>>, BoxError> {
        let fill = |text: &str| text.replace(UNIQUE, unique);
        let url = self.origin.join(&fill(&template.url.sent))?;
        let mut request = Request::builder()
            .method(&template.method)
            .uri(&url[Position::BeforePath..Position::AfterQuery])
            .header("host", &self.origin[Position::BeforeHost..Position::AfterPort])
            .header("user-agent", USER_AGENT)
            .body(Full::from(fill(&template.body.sent)))?;
        if template.method != http::Method::GET {
            // hyper leaves it out for an empty body, and many servers then answer 411.
            request.headers_mut().insert("content-length", fill(&template.body.sent).len().into());
        }
        for (name, value) in &template.headers {
            let value = HeaderValue::try_from(fill(&value.sent))?;
            request.headers_mut().insert(http::HeaderName::try_from(name)?, value);
        }
        Ok(request)
    }
}

pub(super) async fn exchange(
    stream: impl Stream,
    request: Request<Full<Bytes>>,
) -> Result<Response<Bytes>, BoxError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let answer = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await?;
        Ok(Response::from_parts(head, body.to_bytes()))
    };
    // The connection's own end decides nothing: its error reaches `answer` too.
    let connection = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        answer = answer => answer,
        never = connection => never,
    }
}

/// Sends `request`, and closes the connection `after` a while, having read nothing.
pub(super) async fn hang_up(stream: impl Stream, request: Request<Full<Bytes>>, after: Duration) {
    let (silence, _open) = tokio::io::duplex(1);
    let _ = tokio::time::timeout(after, exchange(tokio::io::join(silence, stream), request)).await;
}

/// An error and its causes, which hyper leaves out of its own messages.
pub(super) fn explain(error: &BoxError) -> String {
    let first: &(dyn Error + 'static) = &**error;
    let chain = std::iter::successors(Some(first), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}

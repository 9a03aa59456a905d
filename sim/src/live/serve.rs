//! A built-in implementation as a process under the subject contract.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use idemkeys::{BoxError, BoxFuture, Dialer, Endpoint, Stream};
use tokio::net::{TcpListener, UnixStream};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};

use super::contract::{self, CLOSE_NOTIFIER, HANDLER_URL, REPLACE_NOTIFIER, Remark, THROW};
use super::sockets;
use crate::subject::{Body, Clients, Handler, Implementation, Subject, Surroundings};

/// How long to stand back when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// Serves as this process's variables say, until it has shut down on SIGTERM. `say` prints one line.
pub fn serve(implementation: &Implementation, say: fn(String)) -> Result<(), BoxError> {
    let config = contract::config_from_variables()?;
    let surroundings = Surroundings {
        dialer: Arc::new(Sockets),
        random: Arc::new(|bytes: &mut [u8]| rand::fill(bytes)),
        clock: Arc::new(SystemTime::now),
        handler: Arc::new(RemoteHandler(contract::optional(HANDLER_URL)?)),
        report: Arc::new(move |kind| say(Remark::Reported(kind).to_string())),
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let subject = (implementation.start)(config, surroundings).await?;
        let listener = sockets::listen()?;
        let (ordered, runtime) = (subject.clone(), Handle::current());
        std::thread::spawn(move || take_orders(&*ordered, &runtime, say));
        let (clients, mut sigterm) = (Clients::new(subject), signal(SignalKind::terminate())?);
        say(Remark::Listening(listener.local_addr()?.port()).to_string());
        let accepting = tokio::spawn(accept(listener, clients.clone()));
        sigterm.recv().await;
        accepting.abort();
        clients.shut_down().await;
        Ok(())
    })
}

async fn accept(listener: TcpListener, clients: Clients) {
    loop {
        match sockets::accept(&listener).await {
            Ok(stream) => clients.serve(stream),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

fn take_orders(subject: &dyn Subject, runtime: &Handle, say: fn(String)) {
    for order in io::stdin().lines().map_while(Result::ok) {
        match order.as_str() {
            CLOSE_NOTIFIER => runtime.block_on(async { subject.close_notifier().await }),
            REPLACE_NOTIFIER => runtime.block_on(async { subject.replace_notifier().await }),
            _ => continue,
        }
        say(Remark::Done.to_string());
    }
}

struct Sockets;

impl Dialer for Sockets {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let stream: Box<dyn Stream> = match endpoint {
                Endpoint::Tcp { host, port } => Box::new(sockets::dial((&**host, *port)).await?),
                Endpoint::Unix(path) => Box::new(UnixStream::connect(path).await?),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            };
            Ok(stream)
        })
    }
}

/// The harness's endpoint. Throughput load needs none.
struct RemoteHandler(Option<Uri>);

impl Handler for RemoteHandler {
    fn stream(&self, request_id: HeaderValue) -> BoxFuture<'_, Result<Response<Body>, BoxError>> {
        Box::pin(async move {
            let url = self.0.as_ref().ok_or("IK_HANDLER_URL is not set")?;
            let authority = url.authority().ok_or("IK_HANDLER_URL has no host")?.as_str();
            let request = Request::post(url.path())
                .header("host", authority)
                .header("x-request-id", request_id)
                .body(Full::default())?;
            let (mut head, body) =
                sockets::send(sockets::dial(authority).await?, request).await?.into_parts();
            if head.status == THROW {
                return Err("the handler threw".into());
            }
            for name in ["connection", "keep-alive", "transfer-encoding", "content-length"] {
                head.headers.remove(name);
            }
            Ok(Response::from_parts(head, body.map_err(Into::into).boxed_unsync()))
        })
    }
}

//! The harness's side of the simulated world: the databases, and its hold on each server.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio::task::{AbortHandle, spawn_local};
use turmoil::net::{TcpListener, TcpStream};

use super::host::{Call, Host, Order};
use super::{HTTP_PORT, POSTGRES_PORT, VALKEY_PORT, choice, valkey};
use crate::driver::{Control, DatabaseControl, Stage, World};
use crate::faults::Link;
use crate::history::{RequestId, What};
use crate::terms::{Database, ServerId};

const PIPE_CAPACITY: usize = 1 << 20;

pub struct Fleet {
    stage: Stage,
    members: Vec<Member>,
    postgres: choice::Server,
    valkey: valkey::Server,
}

struct Member {
    host: Arc<Host>,
    address: std::net::IpAddr,
    /// Its handler runs, in order, so that its death ends them in an order that is always the same.
    runs: RefCell<Vec<AbortHandle>>,
}

impl Fleet {
    pub async fn start(
        stage: Stage,
        hosts: Vec<Arc<Host>>,
        postgres: choice::Server,
        valkey: valkey::Server,
    ) -> io::Result<Rc<Self>> {
        let member = |host: Arc<Host>| Member {
            address: turmoil::lookup(host.name()),
            host,
            runs: RefCell::default(),
        };
        postgres.start();
        let fleet = Rc::new(Self {
            stage,
            members: hosts.into_iter().map(member).collect(),
            postgres,
            valkey,
        });
        for (database, port) in
            [(Database::Postgres, POSTGRES_PORT), (Database::Valkey, VALKEY_PORT)]
        {
            spawn_local(
                fleet.clone().accept(database, TcpListener::bind(("0.0.0.0", port)).await?),
            );
        }
        for member in &fleet.members {
            spawn_local(fleet.clone().take_calls(member.host.clone()));
        }
        join_all(fleet.members.iter().map(|member| member.host.order(Order::Start))).await;
        Ok(fleet)
    }

    fn member(&self, server: ServerId) -> &Member {
        &self.members[usize::from(server) - 1]
    }

    async fn accept(self: Rc<Self>, database: Database, listener: TcpListener) {
        while let Ok((stream, from)) = listener.accept().await {
            let Some(member) = self.members.iter().find(|member| member.address == from.ip())
            else {
                continue;
            };
            let (fleet, host) = (self.clone(), member.host.clone());
            spawn_local(async move {
                let to_database = async { Ok(fleet.clone().connect(database)) };
                fleet
                    .stage
                    .faults
                    .relay(host.id, database, Inbound { stream, host }, to_database)
                    .await;
            });
        }
    }

    fn connect(self: Rc<Self>, database: Database) -> DuplexStream {
        let (near, far) = tokio::io::duplex(PIPE_CAPACITY);
        spawn_local(async move {
            match database {
                Database::Postgres => self.postgres.serve(far).await,
                Database::Valkey => self.valkey.serve(far).await,
                Database::External => unreachable!("an external store is not simulated"),
            }
        });
        near
    }

    async fn take_calls(self: Rc<Self>, host: Arc<Host>) {
        let server = host.id;
        let mut calls = host.pending_calls.lock().await;
        while let Some(call) = calls.recv().await {
            let what = match call {
                Call::Run { request, reply } => {
                    let gate = self.stage.gate.clone();
                    let run = spawn_local(async move { gate.run(request, reply).await });
                    self.member(server).runs.borrow_mut().push(run.abort_handle());
                    continue;
                }
                Call::Reported(kind) => What::Reported { server, kind: kind.to_owned() },
                Call::Crashed(detail) => What::Crashed { server, detail },
                Call::Leaked(what, count) => {
                    What::Leaked { server, what: what.to_owned(), count: count as u32 }
                }
            };
            self.stage.recorder.record(what);
        }
    }

    async fn kill(&self, member: &Member) {
        member.host.kill();
        // The host is replaced between two ticks; runs that it had asked for are under way by then.
        while member.host.is_dying() {
            member.runs.take().iter().for_each(AbortHandle::abort);
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }
}

impl World for Fleet {
    type Stream = TcpStream;

    async fn dial(&self, server: ServerId) -> io::Result<TcpStream> {
        // turmoil never closes a connection whose `connect` was dropped half way.
        spawn_local(TcpStream::connect((self.member(server).address, HTTP_PORT))).await?
    }

    async fn control(&self, server: ServerId, action: Control) -> io::Result<()> {
        let member = self.member(server);
        match action {
            Control::Kill => self.kill(member).await,
            Control::Terminate => member.host.order(Order::ShutDown).await,
            Control::ShiftClock(millis) => member.host.shift_clock(millis),
            Control::Pause => member.host.sockets.freeze(),
            Control::Start => member.host.order(Order::Start).await,
            Control::Resume => member.host.order(Order::Resume).await,
            Control::CloseNotifier => member.host.order(Order::CloseNotifier).await,
            Control::ReplaceNotifier => member.host.order(Order::ReplaceNotifier).await,
        }
        Ok(())
    }

    async fn control_database(
        &self,
        database: Database,
        action: DatabaseControl,
    ) -> io::Result<()> {
        use DatabaseControl::*;
        match (action, database) {
            (_, Database::External) => unreachable!("an external store is not simulated"),
            (Stop, Database::Postgres) => self.postgres.stop(),
            (Stop, Database::Valkey) => self.valkey.stop(),
            (Start, Database::Postgres) => self.postgres.start(),
            (Start, Database::Valkey) => self.valkey.start(),
            (StartEmpty, _) => {
                self.valkey.lose_data();
                self.valkey.start();
            }
            (Lock | Unlock, _) => self.postgres.set_locked(action == Lock),
            (LockRow(identity), _) => self.postgres.lock_row(identity)?,
            (Corrupt(identity), _) => self.postgres.set_corrupt(identity, true)?,
            (Repair(identity), _) => self.postgres.set_corrupt(identity, false)?,
            (Fill | MakeRoom, _) => self.valkey.set_full(action == Fill),
            (FailOver, _) => self.valkey.fail_over(),
            (DetachReplica, Database::Postgres) => self.postgres.detach_replica().await?,
            (PromoteReplica, Database::Postgres) => self.postgres.promote_replica().await?,
            (DetachReplica, Database::Valkey) => self.valkey.detach_replica(),
            (PromoteReplica, Database::Valkey) => self.valkey.promote_replica(),
        }
        if action == Stop {
            // Its connections end when their tasks next run.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        Ok(())
    }

    async fn committed_work(&self) -> io::Result<Vec<RequestId>> {
        self.postgres.committed_work()
    }

    async fn take_stock(&self) {
        join_all(self.members.iter().map(|member| member.host.order(Order::TakeStock))).await;
        tokio::task::yield_now().await;
    }
}

/// A server's connection to a database, as the fault layer holds it.
struct Inbound {
    stream: TcpStream,
    host: Arc<Host>,
}

impl Link for Inbound {
    fn reset(self) {
        if let Ok(peer) = self.stream.peer_addr() {
            self.host.sockets.reset(peer.port());
        }
    }
}

impl AsyncRead for Inbound {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Inbound {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

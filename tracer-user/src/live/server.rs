//! The HTTP server of `--listen`. It has a thread of its own, and asks for a profile when a request comes.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::host::priority::spawn_background;
use crate::output::{pprof, prometheus};
use crate::profile::{Detail, Profile};
use crate::session::Observer;

/// One more ends the oldest, so that silent clients cannot keep others out.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(60);
/// After a failure to accept, such as for lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);
const TEXT: &str = "text/plain; charset=utf-8";
const INDEX: &str = "tracer serves /metrics, /debug/pprof/heap and /debug/pprof/allocs\n";

struct Waiter {
    detail: Detail,
    /// The collector has asked since it came. A profile that was begun earlier is too old for it.
    is_known: bool,
    sender: oneshot::Sender<Arc<Profile>>,
}

/// The requests that wait for a profile.
#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<Vec<Waiter>>>);

impl Observer for Server {
    fn wants(&mut self, detail: Detail) -> bool {
        self.waiters(|waiters| {
            waiters.iter_mut().filter(|waiter| waiter.detail == detail).for_each(|waiter| waiter.is_known = true);
            waiters.iter().any(|waiter| waiter.detail == detail)
        })
    }

    fn checkpoint(&mut self, detail: Detail, profile: &Arc<Profile>) {
        self.waiters(|waiters| {
            for waiter in waiters.extract_if(.., |waiter| waiter.detail == detail && waiter.is_known) {
                let _ = waiter.sender.send(profile.clone());
            }
        });
    }
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

impl Server {
    /// It serves until tracer exits.
    pub fn start(listener: std::net::TcpListener) -> Result<Self> {
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build()?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let server = Self::default();
        let serving = server.clone().serve(listener);
        spawn_background("server", move || runtime.block_on(serving))?;
        Ok(server)
    }

    fn waiters<T>(&self, work: impl FnOnce(&mut Vec<Waiter>) -> T) -> T {
        let mut waiters = self.0.lock().expect("nothing panics under this lock");
        waiters.retain(|waiter| !waiter.sender.is_closed());
        work(&mut waiters)
    }

    async fn serve(self, listener: TcpListener) {
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MOST_CONNECTIONS {
                connections.pop_front().inspect(|oldest| oldest.abort());
            }
            let server = self.clone();
            let service = service_fn(move |request| {
                let (server, (head, _)) = (server.clone(), request.into_parts());
                async move { Ok::<_, Infallible>(server.answer(head.method, head.uri.path()).await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .serve_connection(TokioIo::new(stream), service);
            connections.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
        }
    }

    async fn answer(&self, method: Method, path: &str) -> Response<Full<Bytes>> {
        let answer = match path {
            _ if ![Method::GET, Method::HEAD].contains(&method) => {
                return response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n");
            }
            "/metrics" => self.metrics().await,
            "/debug/pprof/heap" | "/debug/pprof/allocs" => self.stacks().await,
            "/" => return response(StatusCode::OK, TEXT, INDEX),
            _ => return response(StatusCode::NOT_FOUND, TEXT, INDEX),
        };
        answer.unwrap_or_else(|error| response(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{error}\n")))
    }

    fn request(&self, detail: Detail) -> oneshot::Receiver<Arc<Profile>> {
        let (sender, profile) = oneshot::channel();
        self.waiters(|waiters| waiters.push(Waiter { detail, is_known: false, sender }));
        profile
    }

    async fn metrics(&self) -> Result<Response<Full<Bytes>>> {
        let text = prometheus::render(&self.request(Detail::Glance).await?.report);
        Ok(response(StatusCode::OK, prometheus::CONTENT_TYPE, text))
    }

    async fn stacks(&self) -> Result<Response<Full<Bytes>>> {
        let profile = self.request(Detail::Whole).await?;
        anyhow::ensure!(profile.report.settings.stacks, "there are no stacks; attach without --no-stacks");
        let (sender, encoded) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            // The task stays in the queue when its connection is ended, and later requests wait behind it.
            if !sender.is_closed() {
                let mut body = Vec::new();
                let _ = sender.send(pprof::write_heap(&profile, SystemTime::now(), &mut body).map(|()| body));
            }
        });
        Ok(response(StatusCode::OK, "application/octet-stream", encoded.await??))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Stored;

    #[test]
    fn a_request_waits_for_a_profile_that_is_begun_after_it() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/version-1-service.tracer");
        let profile = Arc::new(Stored::read(path.as_ref()).unwrap().profile().unwrap().clone());
        let (mut first, mut second) = (Server::default(), Server::default());
        let [mut earlier, mut same] = [&first, &second].map(|server| server.request(Detail::Glance));
        let asking = second.clone();
        let mut both: Vec<&mut dyn Observer> = vec![&mut first, &mut second];
        assert!(both.wants(Detail::Glance));
        let mut later = asking.request(Detail::Glance);
        both.checkpoint(Detail::Glance, &profile);
        assert_eq!([&mut earlier, &mut same, &mut later].map(|it| it.try_recv().is_ok()), [true, true, false]);
        assert!(both.wants(Detail::Glance));
        both.checkpoint(Detail::Glance, &profile);
        assert!(later.try_recv().is_ok());
    }
}

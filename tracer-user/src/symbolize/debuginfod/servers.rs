//! Downloading debug files into the cache. It runs with the caller's rights.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Error};

use super::cache::{Cache, is_of_build};
use super::settings::Settings;
use crate::metric::size;

/// A server can take long to unpack a file, but not to take a call.
const MOST_TO_CONNECT: Duration = Duration::from_secs(5);

/// They are not asked again, not even for the later runs of a gate.
static FAILED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Servers {
    agent: Agent,
    urls: Vec<String>,
    most_bytes: u64,
    /// Of the present download.
    received_bytes: Arc<AtomicU64>,
}

enum Answer {
    Found,
    Missing,
    /// This file is not used, and the server may have others.
    Refused(String),
    Failed(Error),
}

impl Servers {
    pub fn new(settings: Settings, received_bytes: Arc<AtomicU64>) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, for which aws-lc takes far longer to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())))
            .unversioned_rustls_crypto_provider(provider.into());
        let to_connect = settings.most_silence.map(|most| most.min(MOST_TO_CONNECT));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("tracer/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(to_connect)
            .timeout_connect(to_connect)
            .timeout_per_read(settings.most_silence);
        let urls = settings.urls;
        Self { agent: config.build().into(), urls, most_bytes: settings.most_bytes.unwrap_or(u64::MAX), received_bytes }
    }

    /// Asks each server in turn. The error is one of the cache.
    pub fn fetch(&self, id: &str, name: &str, cache: &Cache) -> io::Result<()> {
        let mut misses = 0;
        let failed = || FAILED.lock().expect("no thread panics with the lock");
        for url in self.urls.iter().filter(|url| !failed().contains(url)) {
            // What comes before an `@` can be a password.
            let server = format!("the debuginfod server {:?}", url.rsplit('@').next().unwrap_or_default());
            let mut file = cache.scratch_file()?;
            match self.download(url, id, &mut file)? {
                Answer::Found => return cache.store(id, Some(file)),
                Answer::Missing => misses += 1,
                Answer::Refused(cause) => log::warn!("left out the file for {name:?} from {server}: {cause}"),
                Answer::Failed(cause) => {
                    let cause = cause.to_string();
                    log::warn!("gave up on {server} ({}); correct or unset DEBUGINFOD_URLS", cause.escape_debug());
                    failed().push(url.clone());
                }
            }
        }
        if misses == self.urls.len() { cache.store(id, None) } else { Ok(()) }
    }

    fn download(&self, url: &str, id: &str, file: &mut File) -> io::Result<Answer> {
        let too_large = || Answer::Refused(format!("it is over {}; raise DEBUGINFOD_MAXSIZE", size(self.most_bytes)));
        self.received_bytes.store(0, Ordering::Relaxed);
        let mut body = match self.agent.get(format!("{url}/buildid/{id}/debuginfo")).call() {
            Ok(response) if response.body().content_length() > Some(self.most_bytes) => return Ok(too_large()),
            Ok(response) => response.into_body().into_reader(),
            Err(Error::StatusCode(404)) => return Ok(Answer::Missing),
            Err(cause) => return Ok(Answer::Failed(cause)),
        };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = match body.read(&mut buffer) {
                Ok(0) if is_of_build(file, id) => return Ok(Answer::Found),
                Ok(0) => return Ok(Answer::Refused(format!("it does not have the build id {id}"))),
                Ok(length) => length,
                Err(cause) => return Ok(Answer::Failed(cause.into())),
            };
            if self.received_bytes.fetch_add(length as u64, Ordering::Relaxed) + length as u64 > self.most_bytes {
                return Ok(too_large());
            }
            file.write_all(&buffer[..length])?;
        }
    }
}

//! A debuginfod server on loopback that knows one build.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use super::ID;

pub struct Server {
    pub url: String,
    requests: Receiver<String>,
}

impl Server {
    /// Without a file, it takes each request and never answers.
    pub fn start(file: Option<Vec<u8>>) -> Self {
        let (listener, (note, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                let is_known = path == format!("/buildid/{ID}/debuginfo");
                note.send(path).unwrap();
                let Some(file) = &file else {
                    unanswered.push(stream);
                    continue;
                };
                let (status, body) = if is_known { ("200 OK", &file[..]) } else { ("404 Not Found", &[][..]) };
                let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                // A client hangs up on a file that is too large.
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        Self { url, requests }
    }

    /// The paths that were asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }

    /// How often the build was asked for since the last call.
    pub fn requests_for(&self, id: &str) -> usize {
        self.requests().iter().filter(|path| path.contains(id)).count()
    }
}

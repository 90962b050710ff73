//! A stand-in for a back end: it keeps the requests, and answers as it is told.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// As a status: never answer.
pub const SILENCE: u16 = 0;
/// As a status: 200, but 429 for a request over 100 kB, as from a rate limiter with a small burst.
pub const ONLY_SMALL: u16 = 1;

#[derive(Clone)]
pub struct Request {
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
    pub status: u16,
}

#[derive(Clone)]
pub struct BackEnd {
    pub url: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl BackEnd {
    pub fn start(status: u16, tls: Option<rustls::ServerConfig>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let back_end = Self {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            status: Arc::new(status.into()),
            requests: Arc::default(),
        };
        let (server, tls) = (back_end.clone(), tls.map(Arc::new));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let session = tls
                    .clone()
                    .map(|it| rustls::ServerConnection::new(it).unwrap());
                let _ = match session {
                    Some(session) => server.answer(rustls::StreamOwned::new(session, stream)),
                    None => server.answer(stream),
                };
            }
        });
        back_end
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, SeqCst);
    }

    pub fn answered(&self, status: u16) -> Vec<Request> {
        let requests = self.requests.lock().unwrap();
        requests
            .iter()
            .filter(|it| it.status == status)
            .cloned()
            .collect()
    }

    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let (mut stream, mut head) = (BufReader::new(stream), String::new());
        while stream.read_line(&mut head)? > 2 {}
        let lower_case = head.to_lowercase();
        let length = lower_case
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)?.parse().unwrap()];
        stream.read_exact(&mut body)?;
        let status = match self.status.load(SeqCst) {
            ONLY_SMALL if body.len() > 100_000 => 429,
            ONLY_SMALL => 200,
            status => status,
        };
        self.requests.lock().unwrap().push(Request {
            head: lower_case,
            body,
            status,
        });
        if status == SILENCE {
            return stream.read(&mut [0]).map(drop);
        }
        // Some servers repeat the request when they complain, secrets and all.
        let text = if status == 200 { "" } else { &head };
        let length = text.len();
        let reply = format!(
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}"
        );
        stream.get_mut().write_all(reply.as_bytes())
    }
}

/// For Pyroscope's and Parca's JSON.
impl Request {
    fn series(&self) -> Value {
        serde_json::from_slice::<Value>(&self.body).unwrap()["series"][0].take()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        let labels = &self.series()["labels"];
        let pairs = labels
            .get("labels")
            .unwrap_or(labels)
            .as_array()
            .unwrap()
            .iter();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        pairs
            .map(|it| (text(&it["name"]), text(&it["value"])))
            .collect()
    }

    pub fn pprof(&self) -> Vec<u8> {
        let sample = &self.series()["samples"][0];
        BASE64_STANDARD
            .decode(sample["rawProfile"].as_str().unwrap())
            .unwrap()
    }
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes)
        .read_to_end(&mut plain)
        .unwrap();
    plain
}

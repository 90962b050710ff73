//! A Pyroscope that only adds up, after refusing everything for a while.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

/// Returns its URL and the nanoseconds that it has accepted.
pub fn start(outage: Duration) -> (String, Arc<AtomicU64>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let total_ns = Arc::new(AtomicU64::new(0));
    let (sum, started) = (Arc::clone(&total_ns), Instant::now());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            if started.elapsed() > outage {
                sum.fetch_add(nanoseconds(&read_body(&stream)), SeqCst);
                let reply = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
                (&stream).write_all(reply).unwrap();
            }
        }
    });
    (url, total_ns)
}

fn read_body(stream: &TcpStream) -> Vec<u8> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).unwrap() > 2 {}
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    body
}

fn nanoseconds(body: &[u8]) -> u64 {
    let request: serde_json::Value = serde_json::from_slice(body).unwrap();
    let text = request["series"][0]["samples"][0]["rawProfile"].as_str();
    let (packed, mut plain) = (BASE64_STANDARD.decode(text.unwrap()).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_end(&mut plain)
        .unwrap();
    let profile = Profile::decode(&plain[..]).unwrap();
    profile.samples.iter().map(|sample| sample.values[1]).sum()
}

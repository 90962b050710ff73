//! As much HTTP as a scraper and a browser need: one GET per connection.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use ureq::http::StatusCode;

const MAX_HEAD_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Request {
    pub path: String,
    query: String,
    host: String,
}

pub struct Response {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Request {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.query.split('&').filter_map(|it| it.split_once('='));
        pairs.find(|&(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn names_no_domain(&self) -> bool {
        let name = self.host.split(':').next().unwrap_or_default();
        matches!(name, "" | "localhost")
            || name.starts_with('[')
            || name.parse::<Ipv4Addr>().is_ok()
    }
}

impl Response {
    pub fn ok(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            content_type,
            body: body.into(),
        }
    }

    pub fn text(status: u16, line: &str) -> Self {
        Self {
            status,
            ..Self::ok("text/plain; charset=utf-8", format!("{line}\n"))
        }
    }

    fn write(&self, stream: &mut TcpStream) -> io::Result<()> {
        let status = StatusCode::from_u16(self.status).map_err(io::Error::other)?;
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {}\r\nContent-Length: {}\r\n\
             X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
            self.content_type,
            self.body.len()
        );
        stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        stream.write_all(head.as_bytes())?;
        stream.write_all(&self.body)
    }
}

pub fn exchange(mut stream: TcpStream, respond: impl FnOnce(&Request) -> Response) {
    let response = read(&mut stream).map_or_else(|refusal| refusal, |request| respond(&request));
    // A client that has left needs no answer.
    let _ = response.write(&mut stream);
}

fn read(stream: &mut TcpStream) -> Result<Request, Response> {
    let deadline = Instant::now() + READ_TIMEOUT;
    let (mut head, mut held) = (vec![0; MAX_HEAD_BYTES], 0);
    while held < MAX_HEAD_BYTES {
        let left = deadline.saturating_duration_since(Instant::now());
        let timed = stream.set_read_timeout(Some(left));
        match timed.and_then(|()| stream.read(&mut head[held..])) {
            Ok(0) | Err(_) => return Err(Response::text(408, "the request did not end")),
            Ok(more) => held += more,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        match parsed.parse(&head[..held]) {
            Err(cause) => return Err(Response::text(400, &cause.to_string())),
            Ok(httparse::Status::Partial) => continue,
            Ok(_) if parsed.method != Some("GET") => return Err(Response::text(501, "use GET")),
            Ok(_) => {}
        }
        let target = parsed.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let host = parsed
            .headers
            .iter()
            .find(|it| it.name.eq_ignore_ascii_case("host"));
        return Ok(Request {
            path: path.to_owned(),
            query: query.to_owned(),
            host: String::from_utf8_lossy(host.map_or(&[], |it| it.value)).to_lowercase(),
        });
    }
    Err(Response::text(431, "the request is too long"))
}

//! What `--listen` serves.

mod http;
mod look_back;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use super::metrics::Exposition;
use super::{Node, POLL, Slots, is_stopping, lock, spawn};
use crate::error::{Error, Result};
use http::{Request, Response};

pub const MAX_LOOK_BACK: Duration = Duration::from_secs(15 * 60);
const MAX_REQUESTS: usize = 32;

pub fn parse_address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':'));
    match port.unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => (text.parse()).map_err(|_| "give a port, or IP:PORT such as 0.0.0.0:9464"),
    }
}

/// Returns the address, which has a port even if 0 was asked for.
pub fn start(address: SocketAddr, node: Arc<Node>) -> Result<SocketAddr> {
    let refusal = |cause| Error::Refused(format!("cannot listen on {address}: {cause}"));
    let listener = TcpListener::bind(address).map_err(refusal)?;
    let address = listener.local_addr().map_err(refusal)?;
    let requests = Slots::new(MAX_REQUESTS);
    spawn(move || {
        for stream in listener.incoming() {
            let Ok(stream) = stream else {
                std::thread::sleep(POLL);
                continue;
            };
            // Without a slot or a thread, the connection is closed.
            if let Some(slot) = requests.take() {
                let node = Arc::clone(&node);
                let _ = spawn(move || {
                    http::exchange(stream, |request| respond(request, address, &node));
                    drop(slot);
                });
            }
        }
    })?;
    Ok(address)
}

fn respond(request: &Request, address: SocketAddr, node: &Node) -> Response {
    // A web page could otherwise read us, by pointing a name of its own at loopback.
    if address.ip().is_loopback() && !request.names_no_domain() {
        return Response::text(403, "ask for localhost or an IP address");
    }
    match request.path.as_str() {
        "/" => look_back::export(request, node, "html", "text/html; charset=utf-8"),
        "/pprof" => look_back::export(request, node, "pprof", "application/octet-stream"),
        "/metrics" => Response::ok("text/plain; version=0.0.4; charset=utf-8", metrics(node)),
        "/status" => {
            let status = lock(&node.metrics).status();
            Response::ok("application/json", serde_json::json!(status).to_string())
        }
        "/healthz" if is_stopping() => Response::text(503, "stopping"),
        "/healthz" if node.store.as_ref().is_some_and(|it| it.is_failing()) => {
            Response::text(503, "recordings cannot be written")
        }
        "/healthz" => Response::text(200, "ok"),
        _ => Response::text(404, "there are /, /pprof, /metrics, /status and /healthz"),
    }
}

fn metrics(node: &Node) -> String {
    let mut out = Exposition::default();
    lock(&node.metrics).expose(&mut out);
    node.pushers.expose(&mut out);
    let unwritten = node.store.as_ref().map_or(0, |it| it.unwritten_frames());
    out.metric(
        "unwritten_frames_total",
        "Frames that are missing from the recordings.",
    )
    .sample(&[], unwritten);
    out.text
}

//! One back end's address and credentials. No message from here holds a secret.

use std::fs::{self, File};
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::Args;
use super::protocol::Protocol;
use crate::collect::labels::shorten;
use crate::error::{Error, Result};
use crate::terminal;

const MAX_TOKEN_BYTES: usize = 16 << 10;
const MAX_REPLY_BYTES: u64 = 64 << 10;

pub enum Failure {
    /// The same request may succeed later.
    Passing(String),
    Final(String),
}

pub struct Endpoint {
    protocol: Protocol,
    url: String,
    token_file: Option<PathBuf>,
    tenant: Option<HeaderValue>,
    client: ureq::Agent,
}

impl Endpoint {
    pub fn new(
        protocol: Protocol,
        url: &str,
        token_file: Option<PathBuf>,
        args: &Args,
    ) -> Result<Self> {
        let name = protocol.name();
        if url.contains(['@', '?', '#']) {
            return Err(Error::Refused(format!(
                "--{name} takes no user, password or query; put secrets in --{name}-token-file"
            )));
        }
        let parsed = url.parse::<Uri>().ok();
        let parsed = parsed.filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let parsed = parsed.ok_or_else(|| {
            Error::Refused(format!(
                "--{name} needs a URL that begins http:// or https://"
            ))
        })?;
        let is_local = is_loopback(parsed.host().unwrap_or_default());
        if let Some(path) = &token_file {
            authorization(path)?;
            if parsed.scheme_str() == Some("http") && !is_local {
                terminal::note(format_args!(
                    "warning: --{name} sends its token without TLS"
                ));
            }
        }
        let roots = args
            .ca_file
            .as_deref()
            .map_or(Ok(RootCerts::WebPki), certificates)?;
        let client = ureq::Agent::config_builder()
            .timeout_global(Some(args.push_timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
            .user_agent(concat!("warplight/", env!("CARGO_PKG_VERSION")))
            .tls_config(TlsConfig::builder().root_certs(roots).build());
        let base = url.trim_end_matches('/').trim_end_matches(protocol.path());
        Ok(Self {
            protocol,
            url: format!("{base}{}", protocol.path()),
            token_file,
            tenant: args.tenant.clone(),
            client: client.build().into(),
        })
    }

    pub fn post(&self, body: &[u8]) -> std::result::Result<(), Failure> {
        let mut request = self.client.post(&self.url);
        for &(name, value) in self.protocol.headers() {
            request = request.header(name, value);
        }
        if let Some(tenant) = &self.tenant {
            request = request.header("X-Scope-OrgID", tenant);
        }
        // Read each time, because tokens are renewed in place.
        if let Some(path) = &self.token_file {
            let value = authorization(path).map_err(|it| Failure::Passing(it.to_string()))?;
            request = request.header("Authorization", value);
        }
        let response = request.send(body);
        let response = response.map_err(|it| Failure::Passing(format!("{}: {it}", self.url)))?;
        let status = response.status();
        let mut reply = Vec::new();
        // The status has already decided the matter.
        let _ = (response.into_body().into_reader().take(MAX_REPLY_BYTES)).read_to_end(&mut reply);
        let complaint = match status.is_success() {
            true => self.protocol.rejection(&reply),
            false => Some(String::from_utf8_lossy(&reply).trim().to_owned()),
        };
        let Some(complaint) = complaint else {
            return Ok(());
        };
        let mut cause = format!("{} answered {status}", self.url);
        // A server may repeat what it was sent, in any encoding.
        if self.token_file.is_none() && !complaint.is_empty() {
            cause += &format!(": {}", shorten(&complaint));
        }
        Err(match status.as_u16() {
            401 | 403 | 408 | 429 | 500.. => Failure::Passing(cause),
            _ => Failure::Final(cause),
        })
    }
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|it| it.is_loopback())
}

fn authorization(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(|cause| Error::input(path, cause))?;
    let mut text = String::new();
    let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
    let read = decoded
        .take(MAX_TOKEN_BYTES as u64 + 1)
        .read_to_string(&mut text);
    let token = text.trim();
    if read.map_err(|cause| Error::input(path, cause))? > MAX_TOKEN_BYTES
        || token.is_empty()
        || !token.bytes().all(|it| it.is_ascii_graphic() || it == b' ')
    {
        let cause = "it must hold one line of ASCII, within 16 KiB: a token, or USER:PASSWORD";
        return Err(Error::input(path, cause));
    }
    Ok(match token {
        _ if token.starts_with("Bearer ") || token.starts_with("Basic ") => token.to_owned(),
        _ if token.contains(':') => format!("Basic {}", BASE64_STANDARD.encode(token)),
        _ => format!("Bearer {token}"),
    })
}

fn certificates(path: &Path) -> Result<RootCerts> {
    let pem = fs::read(path).map_err(|cause| Error::input(path, cause))?;
    let mut certificates = Vec::new();
    for item in parse_pem(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)) {
        if let PemItem::Certificate(it) = item.map_err(|cause| Error::input(path, cause))? {
            certificates.push(it);
        }
    }
    if certificates.is_empty() {
        return Err(Error::input(path, "it holds no PEM certificate"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

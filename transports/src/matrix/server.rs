//! Finds a homeserver, and makes the plain JSON calls that need no SDK client.

use std::{net::IpAddr, path::Path, time::Duration};

use reqwest::{Method, RequestBuilder, Url};
use serde_json::Value;

use super::errors;
use crate::{Error, Result};

const REPLY_LIMIT: u64 = 4 << 20;
const CALL_TIME: Duration = Duration::from_secs(30);

/// A homeserver's client API.
#[derive(Clone)]
pub struct Server {
    pub(super) url: String,
    pub(super) http: reqwest::Client,
}

/// A reply of any status.
pub(super) struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Reply {
    pub fn ok(self) -> Result<Value> {
        if (200..300).contains(&self.status) { Ok(self.body) } else { Err(self.into_error()) }
    }

    /// What a reply that is no success means.
    pub fn into_error(self) -> Error {
        let Self { status, body } = self;
        let Some(code) = body["errcode"].as_str() else {
            let why = format!("the address answered {status}, and not as Matrix does");
            return Error::Unreachable(why);
        };
        let message = format!("{} ({code})", body["error"].as_str().unwrap_or("refused"));
        let retry_after = body["retry_after_ms"].as_u64().map(Duration::from_millis);
        errors::from_status(status, message, retry_after)
    }
}

impl Server {
    /// Takes a URL as it is. For a server name, follows `.well-known/matrix/client` if there is
    /// one.
    pub async fn find(homeserver: &str, ca_file: Option<&Path>) -> Result<Self> {
        let given = homeserver.trim().trim_end_matches('/');
        if given.contains("://") {
            return Self::at(given, ca_file);
        }
        let named = Self::at(&format!("https://{given}"), ca_file)?;
        let reply = named.call(Method::GET, "/.well-known/matrix/client", None, None).await?;
        match reply.body["m.homeserver"]["base_url"].as_str() {
            Some(url) => Self::at(url.trim_end_matches('/'), ca_file),
            None if reply.status >= 500 => {
                Err(Error::Unreachable(format!("{given} answered {}", reply.status)))
            }
            None => Ok(named),
        }
    }

    /// The URL of its client API.
    pub fn url(&self) -> &str {
        &self.url
    }

    fn at(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let parsed = Url::parse(url)
            .map_err(|error| Error::Unreachable(format!("`{url}` is no URL: {error}")))?;
        let host = parsed.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let mut http = reqwest::Client::builder()
            .user_agent("taskloom")
            .connect_timeout(Duration::from_secs(10));
        let is_loopback = host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        if is_loopback || host == "localhost" {
            http = http.no_proxy();
        }
        if let Some(file) = ca_file {
            let unreadable =
                |why: String| Error::Unreachable(format!("the CA file {}: {why}", file.display()));
            let pem = std::fs::read(file).map_err(|error| unreadable(error.to_string()))?;
            let roots = reqwest::Certificate::from_pem_bundle(&pem)
                .map_err(|error| unreadable(error.to_string()))?;
            http = http.tls_certs_merge(roots);
        }
        Ok(Self { url: url.to_owned(), http: http.build().map_err(errors::from_network)? })
    }

    pub(super) fn request(
        &self,
        method: Method,
        path: &str,
        token: Option<&str>,
    ) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url)).timeout(CALL_TIME);
        match token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub(super) async fn call(
        &self,
        method: Method,
        path: &str,
        token: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let mut request = self.request(method, path, token);
        if let Some(body) = body {
            request = request.json(body);
        }
        reply(request.send().await.map_err(errors::from_network)?).await
    }
}

pub(super) async fn reply(response: reqwest::Response) -> Result<Reply> {
    let status = response.status().as_u16();
    let bytes = read(response, REPLY_LIMIT).await?;
    Ok(Reply { status, body: serde_json::from_slice(&bytes).unwrap_or_default() })
}

/// The body, unless it passes `limit` bytes.
pub(super) async fn read(mut response: reqwest::Response, limit: u64) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(errors::from_network)? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(Error::TooLarge(format!("it has more than {limit} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

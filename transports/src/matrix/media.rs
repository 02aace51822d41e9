//! Files, encrypted where their room is.

use std::{io::Read, time::Duration};

use matrix_sdk::{
    Room as SdkRoom,
    ruma::{OwnedMxcUri, events::room::EncryptedFile},
};
use matrix_sdk_base::crypto::AttachmentDecryptor;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Session, errors, escape, server};
use crate::{Error, Result};

/// 50 MiB at 1.5 Mbit/s.
const DOWNLOAD_TIME: Duration = Duration::from_secs(300);

pub async fn upload(room: &SdkRoom, mime: &str, data: Vec<u8>) -> Result<Value> {
    let client = room.client();
    if room.latest_encryption_state().await.map_err(errors::from_sdk)?.is_encrypted() {
        let file =
            client.upload_encrypted_file(&mut data.as_slice()).await.map_err(errors::from_sdk)?;
        return Ok(json!({"file": file}));
    }
    let mime = mime.parse().unwrap_or(mime::APPLICATION_OCTET_STREAM);
    let uploaded = client.media().upload(&mime, data, None).await.map_err(errors::from_sdk)?;
    Ok(json!({"url": uploaded.content_uri}))
}

/// The SDK's own download has no size limit, and keeps a copy in its cache.
pub async fn download(session: &Session, source: &Value, limit: u64) -> Result<Vec<u8>> {
    let broken =
        |why: &dyn std::fmt::Display| Error::Refused(format!("the attachment is malformed: {why}"));
    let encrypted: Option<EncryptedFile> = match source.get("file") {
        Some(file) => Some(serde_json::from_value(file.clone()).map_err(|error| broken(&error))?),
        None => None,
    };
    let uri = match &encrypted {
        Some(file) => file.url.clone(),
        None => OwnedMxcUri::from(source["url"].as_str().unwrap_or_default()),
    };
    let (host, id) = uri.parts().map_err(|error| broken(&error))?;

    let path =
        format!("/_matrix/client/v1/media/download/{}/{}", escape(host.as_str()), escape(id));
    let request =
        session.server.request(Method::GET, &path, Some(&session.token)).timeout(DOWNLOAD_TIME);
    let response = request.send().await.map_err(errors::from_network)?;
    if !response.status().is_success() {
        let reply = server::reply(response).await?;
        // A Matrix error with status 502 is about the file's own server, which may be gone for
        // good.
        if reply.status >= 500
            && let Some(why) = reply.body["error"].as_str()
        {
            return Err(Error::NotFound(why.to_owned()));
        }
        return Err(reply.into_error());
    }
    let data = server::read(response, limit).await?;
    let Some(file) = encrypted else { return Ok(data) };
    let mut input = data.as_slice();
    let mut clear = Vec::new();
    let mut decryptor =
        AttachmentDecryptor::new(&mut input, file.into()).map_err(|error| broken(&error))?;
    decryptor.read_to_end(&mut clear).map_err(|error| broken(&error))?;
    Ok(clear)
}

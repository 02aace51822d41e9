//! Cross-signing and key backup, with no step for the operator.
//!
//! The first device makes both, and keeps the recovery key in a file. A later device recovers with
//! that file. An identity that somebody else made is never replaced: the device then works
//! unsigned, and the fault is named.

use std::path::Path;

use matrix_sdk::{
    Client,
    encryption::{
        recovery::RecoveryError,
        secret_storage::{ImportError, SecretStorageError},
    },
};

use super::{Session, errors};
use crate::{Error, Result, internal::write_private};

pub async fn prepare(client: &Client, session: &Session, key_file: &Path) -> Result<()> {
    let encryption = client.encryption();
    encryption.wait_for_e2ee_initialization_tasks().await;
    let has_keys =
        async || encryption.cross_signing_status().await.is_some_and(|status| status.is_complete());
    let signing = session.signing().await?;
    let has_identity = signing.is_some();
    let is_signed = signing == Some(true);
    if is_signed
        && has_keys().await
        && key_file.exists()
        && encryption.backups().are_enabled().await
    {
        return Ok(());
    }
    let advice = format!(
        "put the account's recovery key in {}, or reset its identity in a client",
        key_file.display()
    );
    let failed = |error: RecoveryError| match error {
        RecoveryError::Sdk(error)
        | RecoveryError::SecretStorage(
            SecretStorageError::Sdk(error)
            | SecretStorageError::ImportError { error: ImportError::Sdk(error), .. },
        ) => errors::from_sdk(error),
        error => Error::Refused(format!("key backup failed: {error}; {advice}")),
    };
    if has_identity && key_file.exists() {
        let key = std::fs::read_to_string(key_file)?;
        encryption.recovery().recover(key.trim()).await.map_err(failed)?;
        return match session.signing().await? {
            Some(true) => Ok(()),
            _ => Err(Error::Refused(
                "this device can't be signed: its keys were lost; give it a new token".into(),
            )),
        };
    }
    if has_identity && !has_keys().await {
        return Err(Error::Refused(format!(
            "the account's cross-signing keys are not on this device; {advice}"
        )));
    }
    if !is_signed {
        encryption.bootstrap_cross_signing(None).await.map_err(errors::from_sdk)?;
    }
    // A crash can leave a backup whose key was never saved. This device owns the identity, so it
    // starts a new one.
    if !encryption.backups().are_enabled().await {
        encryption.backups().create().await.map_err(errors::from_sdk)?;
    }
    let key = encryption.recovery().enable().await.map_err(failed)?;
    Ok(write_private(key_file, key.as_bytes())?)
}

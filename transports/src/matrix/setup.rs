//! The calls that set a team up and check it: registering, making a room, lifting rate limits.

use hmac::{Hmac, Mac};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Server, escape, server::Reply};
use crate::{Error, Result, RoomId, UserId};

pub(super) const CLIENT: &str = "/_matrix/client/v3";
const ADMIN: &str = "/_synapse/admin/v1";

/// The right to register accounts.
#[derive(Clone)]
#[non_exhaustive]
pub enum Registration {
    /// Synapse's `registration_shared_secret`.
    SharedSecret(String),
    /// The same, for an account with admin rights.
    SharedSecretAdmin(String),
    /// A registration token.
    Token(String),
}

/// A logged-in account, without an encryption store.
#[derive(Clone)]
pub struct Session {
    pub(super) server: Server,
    pub(super) user: UserId,
    pub(super) token: String,
    pub(super) device: String,
}

pub(super) fn text(body: &Value, key: &str) -> Result<String> {
    let value = body[key].as_str().map(str::to_owned);
    value.ok_or_else(|| Error::Unreachable(format!("the homeserver's reply has no `{key}`")))
}

impl Server {
    /// Checks that a Matrix server answers here.
    pub async fn ping(&self) -> Result<()> {
        let body = self.call(Method::GET, "/_matrix/client/versions", None, None).await?.ok()?;
        if body.get("versions").is_none() {
            return Err(Error::Unreachable("no Matrix server answers there".into()));
        }
        Ok(())
    }

    /// Whether logins go through Matrix Authentication Service or another OAuth 2.0 server.
    pub async fn delegates_logins(&self) -> Result<bool> {
        let reply = self.call(Method::GET, "/_matrix/client/v1/auth_metadata", None, None).await?;
        Ok(reply.body["issuer"].is_string())
    }

    /// Logs in with a password, as the given device or a new one. `user` may be a local part alone.
    pub async fn password_login(
        &self,
        user: &UserId,
        password: &str,
        device: Option<&str>,
    ) -> Result<Session> {
        let mut request = json!({
            "type": "m.login.password",
            "identifier": {"type": "m.id.user", "user": user},
            "password": password,
            "initial_device_display_name": "taskloom",
        });
        if let Some(device) = device {
            request["device_id"] = device.into();
        }
        let path = format!("{CLIENT}/login");
        let reply = self.call(Method::POST, &path, None, Some(&request)).await?;
        match reply.ok() {
            Ok(body) => self.session(&body),
            Err(Error::Refused(why) | Error::NotFound(why)) => Err(Error::Login(why)),
            Err(error) => Err(error),
        }
    }

    /// The session of an access token.
    pub async fn token_login(&self, token: &str) -> Result<Session> {
        let path = format!("{CLIENT}/account/whoami");
        let who = self.call(Method::GET, &path, Some(token), None).await?.ok()?;
        let device = text(&who, "device_id").unwrap_or_default();
        Ok(Session::new(self.clone(), text(&who, "user_id")?.into(), token.to_owned(), device))
    }

    /// Registers an account. `None` means that the name is taken.
    pub async fn register(
        &self,
        name: &str,
        password: &str,
        right: &Registration,
    ) -> Result<Option<Session>> {
        let reply = match right {
            Registration::SharedSecret(secret) => {
                self.register_by_secret(name, password, secret, false).await?
            }
            Registration::SharedSecretAdmin(secret) => {
                self.register_by_secret(name, password, secret, true).await?
            }
            Registration::Token(token) => self.register_by_token(name, password, token).await?,
        };
        if reply.body["errcode"] == "M_USER_IN_USE" {
            return Ok(None);
        }
        self.session(&reply.ok()?).map(Some)
    }

    async fn register_by_secret(
        &self,
        name: &str,
        password: &str,
        secret: &str,
        admin: bool,
    ) -> Result<Reply> {
        let path = format!("{ADMIN}/register");
        let challenge = self.call(Method::GET, &path, None, None).await?.ok()?;
        let nonce = text(&challenge, "nonce")?;
        let rights = if admin { "admin" } else { "notadmin" };
        let signed = [nonce.as_str(), name, password, rights].join("\0");
        let mut mac = Hmac::<sha1::Sha1>::new_from_slice(secret.as_bytes())
            .map_err(|error| Error::Refused(error.to_string()))?;
        mac.update(signed.as_bytes());
        let body = json!({
            "nonce": nonce,
            "username": name,
            "password": password,
            "admin": admin,
            "mac": hex::encode(mac.finalize().into_bytes()),
        });
        self.call(Method::POST, &path, None, Some(&body)).await
    }

    async fn register_by_token(&self, name: &str, password: &str, token: &str) -> Result<Reply> {
        let path = format!("{CLIENT}/register");
        let mut body = json!({"username": name, "password": password});
        let mut reply = self.call(Method::POST, &path, None, Some(&body)).await?;
        for stage in ["m.login.registration_token", "m.login.dummy"] {
            let wants_a_stage = reply.status == 401 && reply.body.get("errcode").is_none();
            if !wants_a_stage {
                break;
            }
            body["auth"] = json!({"type": stage, "token": token, "session": reply.body["session"]});
            reply = self.call(Method::POST, &path, None, Some(&body)).await?;
        }
        Ok(reply)
    }

    fn session(&self, body: &Value) -> Result<Session> {
        let user = text(body, "user_id")?.into();
        Ok(Session::new(self.clone(), user, text(body, "access_token")?, text(body, "device_id")?))
    }
}

impl Session {
    pub(super) fn new(server: Server, user: UserId, token: String, device: String) -> Self {
        Self { server, user, token, device }
    }

    /// Whose it is.
    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// Its access token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Any JSON call of the client or admin API, as this account. `path` must be escaped already.
    pub async fn call(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let method =
            method.parse().map_err(|_| Error::Refused(format!("`{method}` is no HTTP method")))?;
        self.server.call(method, path, Some(&self.token), body.as_ref()).await?.ok()
    }

    /// The id of a room that is given by alias or id, if there is such an alias.
    pub async fn resolve(&self, room: &str) -> Result<Option<RoomId>> {
        if !room.starts_with('#') {
            return Ok(Some(room.into()));
        }
        match self.call("GET", &format!("{CLIENT}/directory/room/{}", escape(room)), None).await {
            Ok(reply) => Ok(Some(text(&reply, "room_id")?.into())),
            Err(Error::NotFound(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates a private room with the alias `#NAME:server`. Its owners have full power in it once
    /// they join, and so has this account.
    pub async fn create_room(
        &self,
        name: &str,
        owners: &[UserId],
        encrypted: bool,
    ) -> Result<RoomId> {
        let request = json!({"preset": "trusted_private_chat", "invite": owners});
        self.create(name, encrypted, request).await
    }

    pub(super) async fn create(
        &self,
        name: &str,
        encrypted: bool,
        mut request: Value,
    ) -> Result<RoomId> {
        request["name"] = name.into();
        request["room_alias_name"] = name.into();
        if encrypted {
            let content = json!({"algorithm": "m.megolm.v1.aes-sha2"});
            request["initial_state"] = json!([{"type": "m.room.encryption", "content": content}]);
        }
        let reply = self.call("POST", &format!("{CLIENT}/createRoom"), Some(request)).await?;
        Ok(text(&reply, "room_id")?.into())
    }

    /// False if the server has no profile of this user, as where there is no such account.
    pub async fn may_exist(&self, user: &UserId) -> bool {
        let path = format!("{CLIENT}/profile/{}", escape(user.as_str()));
        !matches!(self.call("GET", &path, None).await, Err(Error::NotFound(_)))
    }

    /// Invites a user.
    pub async fn invite(&self, room: &RoomId, user: &UserId) -> Result<()> {
        let path = format!("{CLIENT}/rooms/{}/invite", escape(room.as_str()));
        self.call("POST", &path, Some(json!({"user_id": user}))).await?;
        Ok(())
    }

    /// Joins a room by alias or id.
    pub async fn join(&self, room: &str) -> Result<RoomId> {
        let reply =
            self.call("POST", &format!("{CLIENT}/join/{}", escape(room)), Some(json!({}))).await?;
        Ok(text(&reply, "room_id")?.into())
    }

    /// Who has joined a room that this account is in.
    pub async fn members(&self, room: &RoomId) -> Result<Vec<UserId>> {
        let path = format!("{CLIENT}/rooms/{}/joined_members", escape(room.as_str()));
        let reply = self.call("GET", &path, None).await?;
        let Some(joined) = reply["joined"].as_object() else { return Ok(Vec::new()) };
        Ok(joined.keys().map(|user| user.as_str().into()).collect())
    }

    /// Lifts a user's message rate limit. This needs Synapse, and admin rights.
    pub async fn lift_rate_limit(&self, user: &UserId) -> Result<()> {
        let path = format!("{ADMIN}/users/{}/override_ratelimit", escape(user.as_str()));
        self.call("POST", &path, Some(json!({"messages_per_second": 0, "burst_count": 0}))).await?;
        Ok(())
    }

    /// Whether the account has cross-signing keys, and whether they sign this session's device.
    pub async fn signing(&self) -> Result<Option<bool>> {
        let user = self.user.as_str();
        let query = json!({"device_keys": {user: []}});
        let keys = self.call("POST", &format!("{CLIENT}/keys/query"), Some(query)).await?;
        let signatures = &keys["device_keys"][user][&self.device]["signatures"][user];
        let signers = keys["self_signing_keys"][user]["keys"].as_object();
        Ok(signers.map(|signers| signers.keys().any(|signer| signatures.get(signer).is_some())))
    }

    /// Ends the session, and deletes its device.
    pub async fn log_out(self) -> Result<()> {
        self.call("POST", &format!("{CLIENT}/logout"), Some(json!({}))).await?;
        Ok(())
    }
}

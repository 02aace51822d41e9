//! Lifts the agents' rate limits, where a flag gives the right to.

use taskloom::{
    Error, Result,
    transports::{
        UserId,
        matrix::{Registration, Session},
    },
};

use super::Homeserver;

impl Homeserver {
    pub(super) async fn lift_rate_limits(&self, agents: &[UserId]) -> Result<()> {
        // What was noted of an earlier account of that name does not hold for a new one.
        let is_limited = |user: &UserId| {
            self.registered.contains(user) || !self.matrix.has_lifted_rate_limit(user)
        };
        if let Some(token) = &self.admin_token {
            let lifting = async {
                let admin = self.matrix.server().await?.token_login(token).await?;
                self.lift_as(&admin, agents).await
            };
            return lifting.await.map_err(|error| {
                let message = format!("The rate limits can't be lifted: {}", error.message);
                let fix =
                    "Check that --admin-token-file has the token of an admin of this Synapse.";
                Error::new(error.code, message, fix)
            });
        }
        if !agents.iter().any(is_limited) {
            return Ok(());
        }
        let Some(admin) = self.passing_admin().await? else {
            out!(
                "The agents keep the server's rate limit, which can delay answers. To lift it, run \
                 this again with --admin-token-file."
            );
            return Ok(());
        };
        // The account must go even if the limits stay.
        let lifted = self.lift_as(&admin, agents).await;
        let path = format!("/_synapse/admin/v1/deactivate/{}", admin.user());
        admin.call("POST", &path, Some(serde_json::json!({}))).await?;
        lifted
    }

    async fn lift_as(&self, admin: &Session, agents: &[UserId]) -> Result<()> {
        for user in agents {
            self.matrix.lift_rate_limit(admin, user).await?;
        }
        out!("Lifted the agents' rate limits.");
        Ok(())
    }

    /// An admin account that lives for one run, so that no agent's account has admin rights.
    async fn passing_admin(&self) -> Result<Option<Session>> {
        let Some(Registration::SharedSecret(secret)) = &self.right else { return Ok(None) };
        let name = format!("taskloom-setup-{:.8}", uuid::Uuid::new_v4().to_string());
        let password = uuid::Uuid::new_v4().to_string();
        let right = Registration::SharedSecretAdmin(secret.clone());
        Ok(self.matrix.server().await?.register(&name, &password, &right).await?)
    }
}

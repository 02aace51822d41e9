//! Who can remove whom from a room, and how an account gives a room to its people.

use serde_json::{Value, json};

use super::{
    Session, escape,
    setup::{CLIENT, text},
};
use crate::{Error, Result, RoomId, UserId};

/// The last version in which a room's creator can give up its power.
const WITHOUT_LASTING_CREATOR: &str = "11";

impl Session {
    /// Creates a private room with the alias `#NAME:server`, which this account can
    /// [hand over](Self::hand_over).
    pub async fn create_room_to_hand_over(&self, name: &str, encrypted: bool) -> Result<RoomId> {
        let request = json!({"preset": "private_chat", "room_version": WITHOUT_LASTING_CREATOR});
        self.create(name, encrypted, request).await
    }

    /// False also where the server does not say who has: that takes Matrix 1.16.
    pub async fn has_created(&self, room: &RoomId) -> Result<bool> {
        let room = escape(room.as_str());
        let path = format!("{CLIENT}/rooms/{room}/state/m.room.create/?format=event");
        Ok(self.call("GET", &path, None).await?["sender"] == self.user.as_str())
    }

    /// Whether this account has power in a room and nobody has more, so that nobody can remove it.
    pub async fn is_unremovable(&self, room: &RoomId) -> Result<bool> {
        if let Some(creators) = self.lasting_creators(room).await? {
            return Ok(creators.contains(&self.user));
        }
        let levels = self.call("GET", &levels_path(room), None).await?;
        let own = level_of(&levels, &self.user);
        Ok(own > 0 && !self.others_levels(&levels).any(|level| level > own))
    }

    /// Gives up this account's power. If nobody else has as much, `heirs` get their power levels
    /// in the same step, and one of those must be as high. A creator can't do this from room
    /// version 12 on.
    pub async fn hand_over(&self, room: &RoomId, heirs: &[(UserId, i64)]) -> Result<()> {
        if self.lasting_creators(room).await?.is_some() {
            return Err(Error::Refused(
                "a room's creator keeps its power from version 12 on".into(),
            ));
        }
        let mut levels = self.call("GET", &levels_path(room), None).await?;
        let own = level_of(&levels, &self.user);
        let mut users = levels["users"].as_object().cloned().unwrap_or_default();
        if !self.others_levels(&levels).any(|level| level >= own) {
            if !heirs.iter().any(|(_, level)| *level >= own) {
                let why = "it keeps its power until a person who can take that over has joined";
                return Err(Error::Refused(why.into()));
            }
            for (user, level) in heirs {
                let level = own.min(*level).max(level_of(&levels, user));
                users.insert(user.to_string(), level.into());
            }
        }
        users.insert(self.user.to_string(), 0.into());
        if let Some(levels) = levels.as_object_mut() {
            levels.insert("users".into(), users.into());
        }
        self.call("PUT", &levels_path(room), Some(levels)).await?;
        Ok(())
    }

    /// From version 12 on, a room's id is that of its first event, and has no server's name.
    async fn lasting_creators(&self, room: &RoomId) -> Result<Option<Vec<UserId>>> {
        let Some(hash) = room.as_str().strip_prefix('!').filter(|id| !id.contains(':')) else {
            return Ok(None);
        };
        let (room, first) = (escape(room.as_str()), escape(&format!("${hash}")));
        let event = self.call("GET", &format!("{CLIENT}/rooms/{room}/event/{first}"), None).await?;
        let more = event["content"]["additional_creators"].as_array().into_iter().flatten();
        let mut creators: Vec<UserId> = more.filter_map(Value::as_str).map(Into::into).collect();
        creators.push(text(&event, "sender")?.into());
        Ok(Some(creators))
    }

    fn others_levels(&self, levels: &Value) -> impl Iterator<Item = i64> {
        let users = levels["users"].as_object().into_iter().flatten();
        users.filter(|(user, _)| *user != self.user.as_str()).filter_map(|(_, it)| it.as_i64())
    }
}

fn levels_path(room: &RoomId) -> String {
    format!("{CLIENT}/rooms/{}/state/m.room.power_levels/", escape(room.as_str()))
}

fn level_of(levels: &Value, user: &UserId) -> i64 {
    let own = levels["users"][user.as_str()].as_i64();
    own.or(levels["users_default"].as_i64()).unwrap_or(0)
}

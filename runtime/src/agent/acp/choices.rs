//! A session's model and mode. An agent offers each as a config option, or in an older way that has
//! its own list and its own request.

use agent_client_protocol::v1::schema::SetSessionModeRequest;
use serde_json::Value;

use super::{
    Connection, list,
    outgoing::{SetConfigOption, SetModel},
};
use crate::{Code, Error, decide::turn::Ending, model::Choices, render::one_line};

pub const KEPT_CHOICES: usize = 100;
const NAMED_IN_A_FIX: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Model,
    Mode,
}

impl Setting {
    /// Its key in the config, and its category in ACP.
    fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Mode => "mode",
        }
    }

    /// Its own among these `configOptions`.
    pub fn option_in(self, listed: &Value) -> Option<&Value> {
        let by = |field: &str| list(listed).find(|option| option[field] == self.name());
        by("category").or_else(|| by("id"))
    }
}

impl Connection {
    /// Sets it to `wanted`, if that is given, and returns what the agent offers. `opened` is the
    /// reply that opened the session.
    pub(super) async fn choose(
        &self,
        session: &str,
        opened: &Value,
        setting: Setting,
        wanted: Option<&str>,
    ) -> Result<Choices, Ending> {
        let option = config_option(opened, setting);
        let mut choices = match option {
            Some(option) => choices_of_option(option),
            None => choices_of_older_list(opened, setting),
        };
        if let Some(wanted) = wanted {
            let Some(id) = choices.find(wanted).map(str::to_owned) else {
                let ids = choices.all.iter().map(|(id, _)| id.as_str());
                return Err(not_offered(&self.rpc.agent, setting.name(), wanted, ids));
            };
            let reply = self.set(session, setting, option, id.clone()).await?;
            // Another model has other options.
            self.transcript().take_options(&reply["configOptions"]);
            choices.current = Some(id);
        }
        choices.all.truncate(KEPT_CHOICES);
        Ok(choices)
    }

    async fn set(
        &self,
        session: &str,
        setting: Setting,
        option: Option<&Value>,
        id: String,
    ) -> Result<Value, Ending> {
        let session_id = session.to_owned();
        if let Some(option) = option {
            let config_id = option["id"].clone();
            let request = SetConfigOption { session_id, config_id, kind: None, value: id.into() };
            return self.rpc.call(request).await;
        }
        match setting {
            Setting::Model => self.rpc.call(SetModel { session_id, model_id: id }).await,
            Setting::Mode => self.rpc.call(SetSessionModeRequest::new(session_id, id)).await,
        }
    }
}

/// The config option to set it by. For the mode, the older way comes first.
fn config_option(opened: &Value, setting: Setting) -> Option<&Value> {
    if setting == Setting::Mode && !opened["modes"].is_null() {
        return None;
    }
    setting.option_in(&opened["configOptions"])
}

pub fn choices_of_option(option: &Value) -> Choices {
    let mut entries = Vec::new();
    for entry in list(&option["options"]) {
        // An entry can be a group of entries.
        entries.extend(list(&entry["options"]));
        entries.push(entry);
    }
    read_choices(entries, "value", &option["currentValue"])
}

fn choices_of_older_list(opened: &Value, setting: Setting) -> Choices {
    match setting {
        Setting::Model => {
            let models = &opened["models"];
            read_choices(list(&models["availableModels"]), "modelId", &models["currentModelId"])
        }
        Setting::Mode => {
            let modes = &opened["modes"];
            read_choices(list(&modes["availableModes"]), "id", &modes["currentModeId"])
        }
    }
}

fn read_choices<'a>(
    entries: impl IntoIterator<Item = &'a Value>,
    id_key: &str,
    current: &Value,
) -> Choices {
    let id_and_name = |entry: &Value| {
        let id = entry[id_key].as_str().filter(|id| id.len() < 200)?;
        let name = entry["name"].as_str()?;
        Some((id.to_owned(), one_line(name, 60)))
    };
    Choices {
        current: current.as_str().map(|id| one_line(id, 200)),
        all: entries.into_iter().filter_map(id_and_name).collect(),
    }
}

/// `key` is that of the config.
pub fn not_offered<'a>(
    agent: &str,
    key: &str,
    wanted: &str,
    offered: impl Iterator<Item = &'a str>,
) -> Ending {
    let ids: Vec<_> = offered.take(NAMED_IN_A_FIX).collect();
    let fix = if ids.is_empty() {
        format!("Leave `{key}` out.")
    } else {
        format!("Set `{key}` to one of: {}.", ids.join(", "))
    };
    let message = format!("{agent} offers no {key} \"{wanted}\".");
    Ending::Failed(Error::new(Code::AgentError, message, fix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ids(choices: &Choices) -> Vec<&str> {
        choices.all.iter().map(|(id, _)| id.as_str()).collect()
    }

    #[test]
    fn a_model_is_set_by_its_config_option_and_a_mode_by_its_older_list() {
        let group = json!({"name": "Fast", "options": [{"value": "small", "name": "Small"}]});
        let models = json!([group, {"value": "large", "name": "Large"}]);
        let opened = json!({
            "configOptions": [
                {"category": "mode"},
                {"category": "model", "currentValue": "small", "options": models},
            ],
            "models": {
                "currentModelId": "old",
                "availableModels": [{"modelId": "old", "name": "Old"}],
            },
            "modes": {"currentModeId": "ask", "availableModes": [{"id": "ask", "name": "Ask"}]},
        });
        let models = choices_of_option(config_option(&opened, Setting::Model).unwrap());
        assert_eq!(ids(&models), ["small", "large"]);
        assert_eq!(models.current.as_deref(), Some("small"));
        assert_eq!(config_option(&opened, Setting::Mode), None);
        for (setting, id) in [(Setting::Model, "old"), (Setting::Mode, "ask")] {
            let choices = choices_of_older_list(&opened, setting);
            assert_eq!(ids(&choices), [id]);
            assert_eq!(choices.current.as_deref(), Some(id));
        }
    }
}

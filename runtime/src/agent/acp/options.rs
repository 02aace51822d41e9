//! A session's options beside its model and its mode, such as the model's effort.

use heck::ToSnakeCase;
use serde_json::Value;

use super::{
    Connection,
    choices::{KEPT_CHOICES, Setting, choices_of_option, not_offered},
    list,
    outgoing::SetConfigOption,
};
use crate::{
    decide::turn::Ending,
    model::{Choices, SessionOption, WantedOption},
    render::one_line,
};

const KEPT_OPTIONS: usize = 30;

/// The `configOptions` of a reply or an update.
pub fn read(listed: &Value) -> Vec<SessionOption> {
    let is_other = |option: &&Value| {
        let is_first_of = |setting: Setting| setting.option_in(listed) == Some(*option);
        !is_first_of(Setting::Model) && !is_first_of(Setting::Mode)
    };
    list(listed).take(KEPT_OPTIONS).filter(is_other).filter_map(option).collect()
}

fn option(option: &Value) -> Option<SessionOption> {
    let id = option["id"].as_str().filter(|id| id.len() < 200)?;
    let category = option["category"].as_str().unwrap_or_default();
    let name = one_line(option["name"].as_str().unwrap_or(id), 60);
    let words = format!("{id} {name} {category}").to_snake_case();
    let mut choices = match option["currentValue"].as_bool() {
        Some(is_on) => Choices {
            current: Some(is_on.to_string()),
            all: vec![("true".into(), "on".into()), ("false".into(), "off".into())],
        },
        None => choices_of_option(option),
    };
    choices.all.truncate(KEPT_CHOICES);
    Some(SessionOption {
        id: id.to_owned(),
        name,
        is_mode: words.split('_').any(|word| word == "mode"),
        is_boolean: option["currentValue"].is_boolean(),
        choices,
    })
}

impl Connection {
    pub async fn set_options(&self, session: &str, all: &[WantedOption]) -> Result<(), Ending> {
        for wanted in all {
            let offers = self.transcript().offers.clone();
            let option = offers.option(&wanted.name);
            match option.zip(option.and_then(|option| option.value(&wanted.value))) {
                Some((option, value)) => self.set_option(session, option, value).await?,
                None if wanted.is_required => {
                    return Err(self.refusal(wanted, option, &offers.options));
                }
                None => {}
            }
        }
        Ok(())
    }

    async fn set_option(
        &self,
        session: &str,
        option: &SessionOption,
        value: &str,
    ) -> Result<(), Ending> {
        let request = SetConfigOption {
            session_id: session.to_owned(),
            config_id: option.id.as_str().into(),
            kind: option.is_boolean.then_some("boolean"),
            value: if option.is_boolean { (value == "true").into() } else { value.into() },
        };
        let reply = self.rpc.call(request).await?;
        let mut transcript = self.transcript();
        if let Some(known) = transcript.offers.options.iter_mut().find(|it| it.id == option.id) {
            known.choices.current = Some(value.to_owned());
        }
        transcript.take_options(&reply["configOptions"]);
        Ok(())
    }

    fn refusal(
        &self,
        wanted: &WantedOption,
        option: Option<&SessionOption>,
        all: &[SessionOption],
    ) -> Ending {
        let WantedOption { name, value, .. } = wanted;
        let agent = &self.rpc.agent;
        match option {
            Some(option) => {
                let values = option.choices.all.iter().map(|(id, _)| id.as_str());
                not_offered(agent, &format!("options.{name}"), value, values)
            }
            None => not_offered(agent, "options", name, all.iter().map(|it| it.id.as_str())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_mode_is_known_in_any_spelling() {
        let is_mode = |id, name| super::option(&json!({"id": id, "name": name})).unwrap().is_mode;
        assert!(is_mode("permissionMode", "Permissions") && is_mode("p", "Permission Mode"));
        assert!(!is_mode("small_model", "Small model"));
    }
}

//! The programs that an agent can run: its own, and then its `fallbacks`.

use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{Agent, Preset, values};

/// Another program for the same agent. Exactly one of `preset` and `command` is set. It inherits
/// none of these keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Fallback {
    /// A known coding agent.
    pub preset: Option<Preset>,
    /// Any program that speaks ACP.
    #[serde(deserialize_with = "values::command")]
    pub command: Option<Vec<String>>,
    /// A model that the program offers.
    pub model: Option<String>,
    /// A mode that the program offers.
    pub mode: Option<String>,
    /// Values for the session options that the program offers.
    #[serde(deserialize_with = "values::options")]
    pub options: BTreeMap<String, String>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on from the daemon.
    pub pass_env: Vec<String>,
    /// What its tokens cost, if it reports no cost.
    pub price: Option<Price>,
}

impl Fallback {
    /// A known coding agent.
    pub fn preset(preset: Preset) -> Self {
        Self { preset: Some(preset), ..Self::default() }
    }

    /// A program that speaks ACP.
    pub fn command(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Agent::command(command).command, ..Self::default() }
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// Tokens that the model reads.
    pub input: f64,
    /// Tokens that it writes, thoughts included.
    pub output: f64,
    /// Tokens that it reads from its cache. The default is `input`.
    pub cached: Option<f64>,
}

impl Price {
    /// With cached tokens at the price of any input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached: None }
    }
}

impl Agent {
    /// Its settings with each of its programs: its own, and then those of `fallbacks`.
    pub fn programs(&self) -> impl Iterator<Item = Cow<'_, Self>> {
        (0..=self.fallbacks.len()).map(|number| self.in_program(number))
    }

    /// Program 0 is its own, and so is any that has left the config.
    pub(crate) fn in_program(&self, number: usize) -> Cow<'_, Self> {
        let fallback = number.checked_sub(1).and_then(|place| self.fallbacks.get(place));
        let Some(fallback) = fallback.cloned() else { return Cow::Borrowed(self) };
        let Fallback { preset, command, model, mode, options, env, pass_env, price } = fallback;
        Cow::Owned(Self {
            preset,
            command,
            model,
            mode,
            options,
            env,
            pass_env,
            price,
            trust_repository: self.trust_repository && preset.is_some(),
            spare: 0,
            fallbacks: Vec::new(),
            program: number,
            ..self.clone()
        })
    }

    /// Its program, in a word.
    pub(crate) fn program_name(&self) -> String {
        let first_word = self.command.iter().flatten().next().map_or("", String::as_str);
        match Preset::behind(self) {
            Some(preset) => preset.to_string(),
            None => first_word.rsplit('/').next().unwrap_or_default().to_owned(),
        }
    }

    /// Whether it has a model, and its program is not known to report what that costs.
    pub fn needs_a_price(&self) -> bool {
        let reports_cost = matches!(Preset::behind(self), Some(Preset::Claude | Preset::Opencode));
        self.has_a_model() && !reports_cost
    }
}

//! Values that people write in more than one way.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

const SHELL_OPERATORS: [&str; 8] = ["&&", "||", "|", ";", ">", ">>", "<", "2>&1"];

pub mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    const HINT: &str =
        "write a duration in quotes and with its unit, as in \"90s\", \"10m\" or \"4h\"";

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(*duration))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(deserializer).map_err(|_| Error::custom(HINT))?;
        humantime::parse_duration(text.trim())
            .map_err(|_| Error::custom(format!("\"{text}\" is no duration: {HINT}")))
    }
}

pub mod optional_duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    struct Given(#[serde(with = "super::duration")] Duration);

    pub fn serialize<S: Serializer>(it: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        it.map(Given).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Given>::deserialize(from)?.map(|given| given.0))
    }
}

/// Session options, whose values are words. `true` and `3` need no quotes.
pub fn options<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write an option's value in quotes, as in effort = \"high\"")]
    enum Given {
        Word(String),
        Switch(bool),
        Number(i64),
    }

    let word = |given| match given {
        Given::Word(word) => word.trim().to_owned(),
        Given::Switch(switch) => switch.to_string(),
        Given::Number(number) => number.to_string(),
    };
    let given = BTreeMap::<String, Given>::deserialize(from)?;
    Ok(given.into_iter().map(|(name, value)| (name.trim().to_owned(), word(value))).collect())
}

/// A list of words, or one string that is split as a shell would split it. No shell runs it.
pub fn command<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<String>>, D::Error> {
    struct Words;

    impl<'de> Visitor<'de> for Words {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a command, as in [\"cargo\", \"test\"]")
        }

        fn visit_str<E: de::Error>(self, line: &str) -> Result<Self::Value, E> {
            let words = shell_words::split(line).map_err(E::custom)?;
            if let Some(operator) = words.iter().find(|it| SHELL_OPERATORS.contains(&it.as_str())) {
                let message = format!("`{operator}` needs a shell: write [\"sh\", \"-c\", \"…\"]");
                return Err(E::custom(message));
            }
            Ok(words)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, words: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(words))
        }
    }

    deserializer.deserialize_any(Words).map(Some)
}

//! Which of a question's options a reply chooses.

/// A longer reply is free text, whatever it ends with.
const NUMBER_BYTES: usize = 80;

/// `2`, `2.` or `2)`, also after a mention.
pub fn by_number<'a>(reply: &str, options: &'a [String]) -> Option<&'a String> {
    if reply.len() >= NUMBER_BYTES {
        return None;
    }
    let after_mention = reply.trim().rsplit(": ").next()?;
    let number: usize = after_mention.trim_end_matches(['.', ')']).parse().ok()?;
    options.get(number.checked_sub(1)?)
}

pub fn by_name<'a>(reply: &str, options: &'a [String]) -> Option<&'a String> {
    options.iter().find(|option| option.eq_ignore_ascii_case(reply.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_counts_as_people_type_it_and_only_within_the_options() {
        let options = ["main".to_owned(), "release".to_owned()];
        for reply in ["2", " 2.\n", "lead: 2)"] {
            assert_eq!(by_number(reply, &options), Some(&options[1]), "{reply}");
        }
        for reply in ["0", "3", "2 or 1"] {
            assert_eq!(by_number(reply, &options), None, "{reply}");
        }
    }
}

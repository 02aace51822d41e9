//! How long an account's loop waits after a failure.

use std::time::Duration;

use crate::decide::back_off;

const QUICK_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
const LOGIN_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_LOGIN_RETRY: Duration = Duration::from_mins(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// What is known of one failure.
pub struct Setback {
    pub is_login: bool,
    /// The token that had worked before was refused.
    pub has_expired: bool,
    pub was_online: bool,
    /// The pause that the server asks for.
    pub rate_limit: Option<Duration>,
}

/// The failures since the account was last online.
#[derive(Default)]
pub struct Retries {
    failures: u32,
    /// Synapse allows few logins, and counts the failed ones. An outage's tries are not among
    /// those.
    failed_logins: u32,
}

impl Retries {
    pub fn has_failed_login(&self) -> bool {
        self.failed_logins > 0
    }

    /// Counts a failure, and returns the time until the next try.
    pub fn pause_after(&mut self, setback: &Setback) -> Duration {
        if setback.was_online {
            *self = Self::default();
        } else {
            self.failures += 1;
        }
        let usual = self.usual_pause(setback);
        if setback.is_login {
            self.failed_logins += 1;
        }
        setback.rate_limit.unwrap_or(usual).min(LONGEST_PAUSE)
    }

    fn usual_pause(&self, setback: &Setback) -> Duration {
        if !setback.is_login {
            return back_off(QUICK_RETRY, self.failures, SLOWEST_RETRY);
        }
        if self.has_failed_login() {
            return back_off(LOGIN_RETRY, self.failed_logins - 1, SLOWEST_LOGIN_RETRY);
        }
        if setback.has_expired || setback.was_online {
            return QUICK_RETRY;
        }
        LOGIN_RETRY
    }
}

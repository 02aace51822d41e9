//! The daemon's loops on the forge, as steps.

use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use taskloom_forges::State;

use super::{
    super::{Chat, Daemon},
    Branch,
    api::Api,
    git::Git,
};
use crate::{
    apply::Input,
    forges::{Client, proposing, reviewing},
    model::*,
};

impl Branch {
    /// Lends the forge to a job, in which nothing waits.
    fn lend<T>(&mut self, job: impl AsyncFnOnce(&Client, &Api) -> T) -> T {
        let api = Arc::new(Api(Mutex::new(std::mem::take(self))));
        let client = Client { name: "home".into(), forge: api.clone() };
        let result = job(&client, &api).now_or_never().unwrap();
        *self = std::mem::take(&mut api.0.lock());
        result
    }
}

impl Daemon {
    pub fn step_on_forge(&self, chat: &Chat, branch: &mut Branch, landing: &Landing) -> Finding {
        let proposal = landing.proposal.as_ref().unwrap();
        let gates = &self.read(|db| db.verdicts_of(landing));
        let is_first = self.read(|db| db.is_first_proposed(landing));
        let is_halted = self.read(|db| db.is_halted(landing));
        let found = branch.lend(async |client, api| {
            let git = &Git { api, landing, branch: &proposal.branch };
            let job = proposing::Job {
                client,
                git,
                landing,
                proposal,
                gates,
                requesters: &[],
                is_first,
                is_halted: &|| Ok(is_halted),
                now: chat.now,
            };
            job.take_step().await
        });
        found.unwrap_or_else(Finding::Blocked)
    }

    /// Looks at each proposed landing. Returns whether that has found anything new.
    pub fn poll(&mut self, chat: &Chat, branch: &mut Branch) -> bool {
        let mut has_news = false;
        for landing in self.read(|db| db.open_landings()) {
            if !landing.is_followed() || !self.has_routed(&landing.room) {
                continue;
            }
            let finding = self.step_on_forge(chat, branch, &landing);
            if !landing.knows(&finding) {
                self.tell(
                    chat,
                    Input::Found { landing: landing.id, attempt: landing.attempt, finding },
                );
                has_news = true;
            }
        }
        has_news
    }

    /// Does the work of each review, if it has been told of any. With `dies`, it restarts between
    /// its first report to the forge and the note of that.
    pub fn work_on_reviews(&mut self, chat: &Chat, branch: &mut Branch, dies: bool) -> bool {
        if !self.is_ready() || !std::mem::take(&mut self.jobs.has_reviews) {
            return false;
        }
        let mut reviews = self.read(|db| db.busy_reviews());
        reviews.retain(|review| review.waits_until.is_none());
        for review in reviews {
            let mut blocker = None;
            for (round, outcome) in self.read(|db| db.ended_rounds(&review)) {
                let reported = branch.lend(async |client, _| {
                    reviewing::report(client, review.number, &round, &outcome).await
                });
                if dies {
                    self.restart(chat);
                    return true;
                }
                let (review, task) = (review.id.clone(), round.task);
                match reported {
                    Ok(refusal) => self.tell(chat, Input::RoundReported { review, task, refusal }),
                    Err(error) => blocker = Some(error),
                }
            }
            if review.is_unread() {
                let reading = Box::new(self.reading(branch, &review));
                let (review, deliveries) = (review.id.clone(), review.deliveries);
                blocker = blocker
                    .or(self.apply(chat, Input::PullRead { review, deliveries, reading }).err());
            }
            self.tell(chat, Input::ReviewTried { review: review.id, blocker });
        }
        true
    }

    fn reading(&self, branch: &mut Branch, review: &Review) -> Reading {
        let pull = branch.forge.pull(review.number).pull.clone();
        let link = PullLink {
            hook: review.hook.clone(),
            number: pull.number,
            url: pull.url,
            title: pull.title,
        };
        if pull.state != State::Open {
            return Reading::NothingToReview;
        }
        let agent = &self.config.agents[&self.config.hooks[&review.hook].agent];
        if pull.is_from_fork && !agent.may_get_a_fork() {
            return Reading::NotConfined(link);
        }
        let (repository, commit, base) = ("repository".into(), pull.head, Some(branch.tip()));
        let files = Snapshot {
            repository,
            commit,
            base,
            previous: None,
            of_worktree: true,
            same_files: None,
        };
        Reading::Open { link, body: pull.body, is_from_fork: pull.is_from_fork, files }
    }

    /// The hook `reviews` says that this pull request has changed.
    pub fn deliver(&mut self, chat: &Chat, number: u64, digest: &str) -> bool {
        self.ask(chat, Input::Delivered { hook: "reviews".into(), number, digest: digest.into() })
    }
}

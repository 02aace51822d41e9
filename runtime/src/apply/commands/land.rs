//! `!land`.

use crate::{
    Result,
    apply::{
        landings::by_person::{self, Wish},
        receipts::digest,
        routing::{message, placement::Placement},
        tx::Tx,
    },
    model::*,
    render::landing::{notice, refusal},
};

/// It replies only if it is refused at once.
pub fn run(
    tx: &mut Tx<'_>,
    at: &Placement<'_>,
    actor: Option<Actor>,
    words: &str,
) -> Result<Option<Draft>> {
    // After a restore the command is read again, and must name the landing that the room shows.
    let id: LandingId = format!("landing-{:.16}", digest(&at.event.id)).into();
    let Some(Actor { key, .. }) = actor else {
        return Ok(Some(notice::refused(&id, &refusal::no_thread())));
    };
    let thread = tx.thread(&key.thread)?;
    if at.arrival.order < thread.stopped_at || tx.db.find::<Landing>(&id)?.is_some() {
        return Ok(None);
    }
    let said = Said::of(at.event, words);
    if let Some(draft) = message::obstacle(tx, at, &thread, &said)? {
        return Ok(Some(draft));
    }
    let person = Some(said.sender.clone());
    let wish = Wish { id: id.clone(), person, message: words, order: at.arrival.order };
    if let Err(halt) = by_person::ask(tx, &key, wish) {
        return Ok(Some(notice::refused(&id, &halt.into_refusal()?)));
    }
    message::person_wrote(tx, &key, &said.sender)?;
    Ok(None)
}

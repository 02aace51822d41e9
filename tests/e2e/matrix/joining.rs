//! What is said while an account joins a room forks the room's history.

use std::time::Duration;

use taskloom::transports::{Account, Content, EventId, Message};

use super::*;

async fn read_all(account: &dyn Account, cursor: &mut String) -> Vec<EventId> {
    let mut ids = Vec::new();
    loop {
        let batch = account.sync(Some(cursor), Duration::ZERO).await.unwrap();
        ids.extend(batch.events.into_iter().map(|event| event.id));
        *cursor = batch.cursor;
        if !batch.more {
            return ids;
        }
    }
}

#[tokio::test]
async fn messages_sent_during_a_join_are_read_in_order_live_and_from_a_gap() {
    let team = Team::new();
    let synapse = synapse(&team, json!({})).await;
    let matrix = Matrix::new(synapse.server.url(), team.path("clients"));
    synapse.account("ana", PASSWORD).await.unwrap();
    let invited = synapse.account("bot", PASSWORD).await.unwrap();
    let ana = matrix.connect(&login(&synapse, "ana")).await.unwrap();
    let bot = matrix.connect(&login(&synapse, "bot")).await.unwrap();
    let mut cursor = bot.sync(None, Duration::ZERO).await.unwrap().cursor;

    for round in 0..12 {
        let room = ana.create_direct(invited.user(), false).await.unwrap();
        read_all(&*bot, &mut cursor).await;
        let writing = async {
            let mut sent = Vec::new();
            for number in 0..3 {
                let content = Content::Message(Message::text("hello"));
                sent.push(ana.send(&room, &format!("{round}-{number}"), &content).await.unwrap());
            }
            sent
        };
        let (sent, joined) = tokio::join!(writing, bot.join(room.as_str()));
        joined.unwrap();
        if round % 2 == 1 {
            // A batch that was never handled leaves a gap.
            bot.sync(Some(&cursor), Duration::ZERO).await.unwrap();
        }

        let mut read = read_all(&*bot, &mut cursor).await;
        let mut seen = std::collections::HashSet::new();
        read.retain(|id| sent.contains(id) && seen.insert(id.clone()));
        assert_eq!(read, sent, "in round {round}");
    }
}

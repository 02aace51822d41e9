//! A terminal session: an agent whose turns are fetched. They begin and end like any other, and its
//! going away is a crash that does not count.

pub mod own_thread;
pub mod seat;
pub mod unfetched;

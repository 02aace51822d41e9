//! What an input gives back, once it is committed.

use serde_json::Value;

use crate::{
    Error, Result,
    apply::{
        approvals::asking::Asked,
        tasks::assign::Assigned,
        turns::{begin::TurnPlan, steer::Steered},
    },
    model::{Claim, Time},
};

/// Each [`Input`](super::Input) says which of these it replies with.
#[derive(Debug)]
pub enum Reply {
    Done,
    Flag(bool),
    /// `None` if the actor has nothing to do, or may not do it now.
    Plan(Option<Box<TurnPlan>>),
    Steered(Steered),
    Asked(Asked),
    Json(Value),
    Replayed(Option<Value>),
    Assigned(Assigned),
    Claim(Claim),
    Time(Time),
}

/// What a reply holds.
pub trait FromReply: Sized {
    /// Fails for another kind of reply, which is a bug in the caller.
    fn from_reply(reply: Reply) -> Result<Self>;
}

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::Done
    }
}

macro_rules! holds {
    ($variant:ident, $value:ty) => {
        impl From<$value> for Reply {
            fn from(value: $value) -> Self {
                Self::$variant(value)
            }
        }

        impl FromReply for $value {
            fn from_reply(reply: Reply) -> Result<Self> {
                match reply {
                    Reply::$variant(value) => Ok(value),
                    _ => Err(Error::internal(concat!("A reply is no ", stringify!($variant), "."))),
                }
            }
        }
    };
}

holds!(Flag, bool);
holds!(Plan, Option<Box<TurnPlan>>);
holds!(Steered, Steered);
holds!(Asked, Asked);
holds!(Json, Value);
holds!(Replayed, Option<Value>);
holds!(Assigned, Assigned);
holds!(Claim, Claim);
holds!(Time, Time);

//! How a guard says no.
//!
//! An `Err` that leaves an input undoes all of it. A refusal must not: the other tasks of a call
//! still start, and the notice of a used-up budget stays. So a guard's error says which it is.

use crate::Error;

pub type Guarded<T> = Result<T, Halt>;

pub enum Halt {
    /// A rule says no. Whoever asked is told why, and the input goes on.
    Refusal(Error),
    /// The store has failed.
    Fault(Error),
}

/// So that `?` passes a fault on. A refusal is always spelled out.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl Halt {
    /// The refusal, for whoever asked. A fault goes on as an `Err`.
    pub fn into_refusal(self) -> crate::Result<Error> {
        match self {
            Self::Refusal(refusal) => Ok(refusal),
            Self::Fault(fault) => Err(fault),
        }
    }

    /// For a call that fails as a whole, either way.
    pub fn into_error(self) -> Error {
        let (Self::Refusal(error) | Self::Fault(error)) = self;
        error
    }
}

pub fn refuse<T>(refusal: Error) -> Guarded<T> {
    Err(Halt::Refusal(refusal))
}

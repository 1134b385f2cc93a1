//! What can be done to a stream besides keying it.

mod steps;

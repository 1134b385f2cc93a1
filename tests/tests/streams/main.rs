//! What can be done to a stream besides keying it.

mod assign;
mod assign_live;
mod steps;

//! What can be done to a stream besides keying it.

mod assign;
mod assign_live;
mod broadcast;
mod broadcast_on_arrival;
mod steps;

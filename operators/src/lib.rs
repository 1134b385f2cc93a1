//! Event-time logic as state machines.

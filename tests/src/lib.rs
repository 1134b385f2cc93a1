//! The slow reference model, and what the tests share.

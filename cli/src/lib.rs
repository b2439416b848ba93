//! The rucx command.

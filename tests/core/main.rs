//! The library and the command, through their public interfaces, in one binary so that it links once.

mod bad_input;
mod checkpoints;
mod claims;
mod command;
mod formats;
mod interchange;
mod layouts;
mod own_rule;
mod recording;
mod rows;
mod schedules;
mod stages;
mod support;
mod traces;
mod weights;

//! Pins what people and models read.

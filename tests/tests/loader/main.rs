//! The model of glibc's loader, and the readers of binary files.

mod bad_input;
mod clashes;
mod elf_classes;
mod files;
mod mutation;
mod oracle;
mod random;
mod refusals;
mod releases;
mod rules;
mod symbols;
mod system;

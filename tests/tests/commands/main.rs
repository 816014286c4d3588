//! The commands `check`, `doctor` and `setup`, their trial, and the fixes that they print.

mod check;
mod check_real;
mod doctor;
mod doctor_project;
mod doctor_real;
mod fixes;
mod machine;
mod setup;
mod trial;
mod values;

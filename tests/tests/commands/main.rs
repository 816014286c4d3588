//! The commands `check`, `doctor`, `setup` and `explain`, their trial, and the fixes that they print.

mod check;
mod check_real;
mod could_not_run;
mod doctor;
mod doctor_project;
mod doctor_real;
mod explain;
mod fixes;
mod machine;
mod setup;
mod trial;
mod values;

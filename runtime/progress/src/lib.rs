//! Scores a task's progress while a policy runs, and notices stalls.

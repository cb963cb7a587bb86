use std::panic::{AssertUnwindSafe, catch_unwind};

/// Turns a panic in `call` into its message. The caller must not trust what `call` was changing.
pub fn caught<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let formatted = || panic.downcast_ref::<String>().map(String::as_str);
        panic.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("no message").into()
    })
}

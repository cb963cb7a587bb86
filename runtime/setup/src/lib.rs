//! Opens robots and engines by name.

"""k-anonymity. A "class" is an equivalence class: rows with the same quasi-identifiers."""

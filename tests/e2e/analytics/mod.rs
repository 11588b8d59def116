//! Run:ai's API, `query` and `report`.

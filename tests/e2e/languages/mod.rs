//! Writing a plugin in each language.

//! Reads SQL text, as far as a proxy needs to: its tokens, its statements, and what each does.

mod lexer;
mod statement;

pub use lexer::{Token, tokens};
pub use statement::{Kind, classify, kind_of_prepared};
